// Draws the lanes of a stretch, and says what is at a point. The canvas covers only what is in view.

import { byId, make, plainText, titled } from "../common/dom.js";
import { fitName, formatNumber } from "../common/format.js";
import { eventLabel, formatMoment } from "../model/stretches.js";

/** @import { Profile } from "../model/profile.js" */
/** @import { LaneRows, Span, Stretch, StretchEvent } from "../model/stretches.js" */

/** @typedef {{top: number, height: number, events: StretchEvent[]}} PlacedRow */
/** @typedef {[fill: string, ink: string]} Paint Names in the style sheet. */

const TITLE_HEIGHT = 20;
const SPAN_HEIGHT = 20;
const MOMENT_HEIGHT = 12;
const MIN_BOX_WIDTH = 3;
const MIN_LABEL_WIDTH = 28;
const CHARACTER_WIDTH = 6.5;
const TICK_DISTANCE = 110;
/** How far from a narrow event the pointer may be. */
const REACH = 5;
/** Of a pixel that events hardly cover. */
const LEAST_OPACITY = 0.35;

/** @type {Paint[]} Neighbours that differ are told apart by their lightness. */
const KERNEL_PAINTS = [["kernel", "white"], ["device", "dark-ink"]];
/** @type {Record<string, Paint>} */
export const PAINTS = {
	kernel: KERNEL_PAINTS[0],
	transfer: ["transfer", "white"],
	launch: ["module", "white"],
	wait: ["range", "dark-ink"],
	running: ["state", "dark-ink"],
	stalled: ["blocked", "white"],
	waiting: ["marker", "dark-ink"],
	sample: ["instruction", "dark-ink"],
};

/**
 * @param {StretchEvent} event
 * @returns {Paint}
 */
function paintOf({ kind, kernel, name }) {
	if (kind === "kernel") return KERNEL_PAINTS[kernel % KERNEL_PAINTS.length];
	if (kind !== "state") return PAINTS[kind];
	return name === "[running]" ? PAINTS.running : name === "[waiting]" ? PAINTS.waiting : PAINTS.stalled;
}

export class StretchCanvas {
	/** @param {Profile} profile */
	constructor(profile) {
		this.profile = profile;
		this.scroller = byId("lanes");
		this.canvas = /** @type {HTMLCanvasElement} */ (byId("lanes-canvas"));
		this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
		/** @type {PlacedRow[]} */
		this.rows = [];
		/** @type {Map<string, PlacedRow>} */
		this.rowsByKey = new Map();
		/** @type {Span} */
		this.span = { from: 0, to: 1 };
		this.width = this.height = 0;
		/** @type {Map<string, string>} */
		this.colors = new Map();
	}

	/** @param {LaneRows[]} lanes */
	layOut(lanes) {
		this.rows = [];
		let top = 0;
		const titles = lanes.map(({ lane, rows }) => {
			const title = titled(make("li", "text", make("strong", "", lane.name), " ", make("span", "quiet", lane.owner)), `${lane.name}, ${lane.owner}`);
			const start = top;
			top += TITLE_HEIGHT;
			for (const events of rows) {
				const height = events.some((event) => event.durationNs > 0) ? SPAN_HEIGHT : MOMENT_HEIGHT;
				this.rows.push({ top, height: height - 2, events });
				top += height;
			}
			title.style.height = `${(top += 2) - start}px`;
			return title;
		});
		this.rowsByKey = new Map(this.rows.map((row) => [`${row.events[0].lane} ${row.events[0].row}`, row]));
		byId("lane-titles").replaceChildren(...titles);
		this.scroller.scrollTop = 0;
	}

	/**
	 * @param {StretchEvent} event
	 * @returns {PlacedRow}
	 */
	rowOf({ lane, row }) {
		return /** @type {PlacedRow} */ (this.rowsByKey.get(`${lane} ${row}`));
	}

	/**
	 * @param {number} ns
	 * @returns {number}
	 */
	xOf(ns) {
		return ((ns - this.span.from) * this.width) / (this.span.to - this.span.from);
	}

	/**
	 * @param {number} clientX
	 * @returns {number}
	 */
	timeAt(clientX) {
		return this.span.from + ((clientX - this.canvas.getBoundingClientRect().left) / this.width) * (this.span.to - this.span.from);
	}

	/**
	 * @param {MouseEvent} pointer
	 * @returns {StretchEvent | undefined}
	 */
	eventAt({ clientX, clientY }) {
		const y = clientY - this.canvas.getBoundingClientRect().top + this.scroller.scrollTop;
		const row = this.rows.find(({ top, height }) => y >= top - 1 && y < top + height + 1);
		const ns = this.timeAt(clientX);
		const reachNs = (REACH * (this.span.to - this.span.from)) / this.width;
		const event = row && nearestEvent(row.events, ns);
		return event && distance(event, ns) <= reachNs ? event : undefined;
	}

	/** @param {StretchEvent} event */
	scrollTo(event) {
		const { top, height } = this.rowOf(event);
		const { scroller } = this;
		scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + height + 4 - scroller.clientHeight), top - TITLE_HEIGHT);
	}

	/**
	 * @param {string} name
	 * @returns {string}
	 */
	color(name) {
		if (!this.colors.has(name)) this.colors.set(name, getComputedStyle(this.canvas).getPropertyValue(`--${name}`) || name);
		return this.colors.get(name) ?? name;
	}

	/**
	 * @param {Stretch} stretch
	 * @param {Span} span
	 * @param {StretchEvent[]} chosen The selected event, and then its launch or the work that it launched.
	 */
	draw(stretch, span, chosen) {
		const { canvas, context, scroller } = this;
		[this.span, this.width, this.height] = [span, scroller.clientWidth, scroller.clientHeight];
		if (!this.width) return;
		const scale = window.devicePixelRatio;
		const size = { width: Math.round(this.width * scale), height: Math.round(this.height * scale) };
		if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
		canvas.style.height = `${this.height}px`;
		canvas.style.marginBottom = `${-this.height}px`;
		this.colors.clear();
		context.setTransform(scale, 0, 0, scale, 0, 0);
		context.clearRect(0, 0, this.width, this.height);
		if (stretch.role !== "ordinary") this.fill("notice", this.xOf(stretch.atNs), this.xOf(stretch.atNs + stretch.durationNs), 0, this.height);
		this.drawTicks();
		const { scrollTop } = scroller;
		context.translate(0, -scrollTop);
		context.font = "11px system-ui, sans-serif";
		context.textBaseline = "middle";
		for (const row of this.rows) if (row.top + row.height > scrollTop && row.top < scrollTop + this.height) this.drawRow(row);
		if (chosen.length > 0) this.drawChosen(chosen);
	}

	/**
	 * @param {string} color
	 * @param {number} left
	 * @param {number} right
	 * @param {number} top
	 * @param {number} height
	 */
	fill(color, left, right, top, height) {
		// A canvas works in floats, and a deep zoom puts the ends millions of pixels away.
		const [from, to] = [Math.max(left, 0), Math.min(right, this.width)];
		this.context.fillStyle = this.color(color);
		if (to > from) this.context.fillRect(from, top, to - from, height);
	}

	drawTicks() {
		const { from, to } = this.span;
		const least = Math.max(1, ((to - from) * TICK_DISTANCE) / this.width);
		const power = 10 ** Math.floor(Math.log10(least));
		const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
		const labels = [];
		for (let tick = Math.ceil(from / step); tick * step < to && labels.length < this.width; tick++) {
			const x = Math.round(this.xOf(tick * step));
			this.fill("rule", x, x + 1, 0, this.height);
			const label = make("span", "", formatMoment(tick * step, step));
			label.style.left = `${x}px`;
			labels.push(label);
		}
		byId("axis").replaceChildren(...labels);
		byId("span").textContent = `${formatNumber(to - from, "time")} in view`;
	}

	/** @param {PlacedRow} row Narrow events darken each pixel by how much of it they cover, so that idle time stays visible. */
	drawRow({ top, height, events }) {
		const { context, width } = this;
		const cover = new Float32Array(width);
		/** @type {string[]} */
		const fills = new Array(width);
		for (const event of events) {
			const [left, right] = [this.xOf(event.startNs), this.xOf(event.startNs + event.durationNs)];
			if (left >= width) break;
			if (right < 0) continue;
			const paint = paintOf(event);
			if (right - left >= MIN_BOX_WIDTH) {
				this.drawBox(event, paint, left, right, top, height);
				continue;
			}
			for (let x = Math.max(0, Math.floor(left)); x <= right && x < width; x++) {
				cover[x] += event.durationNs ? Math.min(right, x + 1) - Math.max(left, x) : 1;
				fills[x] = event.kind === "kernel" ? PAINTS.kernel[0] : paint[0];
			}
		}
		for (let x = 0; x < width; x++) {
			if (!cover[x]) continue;
			context.globalAlpha = LEAST_OPACITY + (1 - LEAST_OPACITY) * Math.min(1, cover[x]);
			this.fill(fills[x], x, x + 1, top, height);
		}
		context.globalAlpha = 1;
	}

	/**
	 * @param {StretchEvent} event
	 * @param {Paint} paint
	 * @param {number} left
	 * @param {number} right
	 * @param {number} top
	 * @param {number} height
	 */
	drawBox(event, [fill, ink], left, right, top, height) {
		const { context } = this;
		this.fill(fill, left, right - 0.5, top, height);
		const start = Math.max(left, 0);
		const room = Math.min(right, this.width) - start;
		if (room < MIN_LABEL_WIDTH) return;
		const most = Math.floor((room - 6) / CHARACTER_WIDTH);
		const label = plainText(fitName(eventLabel(this.profile, event), most));
		context.fillStyle = this.color(ink);
		context.fillText(label.length > most ? `${label.slice(0, most - 1)}…` : label, start + 3, top + height / 2 + 1, room - 6);
	}

	/** @param {StretchEvent[]} chosen */
	drawChosen([selected, ...linked]) {
		const { context } = this;
		/** @type {(ns: number) => number} */
		const near = (ns) => Math.max(-4 * this.width, Math.min(this.xOf(ns), 5 * this.width));
		const { top, height } = this.rowOf(selected);
		const [left, right] = [near(selected.startNs), near(selected.startNs + selected.durationNs)];
		context.strokeStyle = this.color("match");
		context.lineWidth = 1;
		context.beginPath();
		for (const other of linked) {
			const row = this.rowOf(other);
			context.moveTo(left, top + height / 2);
			context.lineTo(near(other.startNs), row.top + row.height / 2);
		}
		context.stroke();
		context.lineWidth = 2;
		context.strokeRect(left - 1, top, right - left + 2, height);
	}
}

/**
 * @param {StretchEvent} event
 * @param {number} ns
 * @returns {number}
 */
function distance({ startNs, durationNs }, ns) {
	return Math.max(0, startNs - ns, ns - startNs - durationNs);
}

/**
 * @param {StretchEvent[]} events Not empty.
 * @param {number} ns
 * @returns {StretchEvent}
 */
export function nearestEvent(events, ns) {
	return events.reduce((best, event) => (distance(event, ns) <= distance(best, ns) ? event : best));
}
