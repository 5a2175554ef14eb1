// The differential flame graph. Width is the cost in one run; colour is the change for the same launches.

import { make, makeButton, withAttributes } from "../common/dom.js";
import { counted, formatShare } from "../common/format.js";
import { changeText, durationText, legendItem, valueText } from "./parts.js";

/** @import { DiffData } from "./diff.js" */

/**
 * Pairs hold the run before, and then the run after.
 * @typedef {object} DiffFrame
 * @property {number | null} parent
 * @property {string} name
 * @property {string} short_name
 * @property {number | null} row Of a kernel.
 * @property {number[]} cost
 * @property {number[]} change What the run's launches cost more after than before.
 * @property {number[]} unmatched The cost of kernels that the other run lacks.
 * @property {number[]} unjudged The cost of those that were resized, or have too little data or too much noise.
 * @property {number[]} [share] Of a line: its part of the kernel's samples.
 * @property {DiffFrame} [above]
 * @property {DiffFrame[]} [below]
 */

const FRAME_HEIGHT = 22;
const NARROWEST_FRAME = 0.001;
/** A change of this ratio gets the full colour. */
const STRONGEST_RATIO = 1.5;

/**
 * @param {DiffFrame} frame
 * @param {number} side
 * @returns {number} After over before, for the launches of that side.
 */
function frameRatio({ cost, change }, side) {
	if (!change[side]) return 1;
	const other = Math.max(side ? cost[1] - change[1] : cost[0] + change[0], 0);
	return side ? cost[1] / other : other / cost[0];
}

/**
 * A line without a shift of its own takes its kernel's colour, if its cost went the kernel's way.
 * @param {DiffData} data
 * @param {DiffFrame} kernel
 * @returns {DiffFrame[]}
 */
function linesUnder(data, kernel) {
	if (kernel.row === null) return [];
	const row = data.rows[kernel.row];
	const whole = row.significant ? 1 + (row.change ?? 0) : 1;
	const { lines } = data.kernels[data.kernels[kernel.row].first];
	if (lines.length === 1 && lines[0].name === "[no line]") return [];
	return lines.map(({ name, share, change }) => {
		const followed = Math.log((share[1] * whole) / share[0]) / Math.log(whole) > 0.5;
		const ratio = change ? Math.max(1 + change / share[0], 0) : followed ? whole : 1;
		const cost = share.map((part, side) => part * kernel.cost[side]);
		const changes = [cost[0] * (ratio - 1), cost[1] * (1 - 1 / ratio)];
		const unjudged = share.map((part, side) => (change ? 0 : part * kernel.unjudged[side]));
		return { parent: null, name, short_name: name, row: null, cost, change: changes, unmatched: [0, 0], unjudged, share, above: kernel };
	});
}

/**
 * @param {DiffFrame} frame
 * @param {number} side
 */
function frameColour(frame, side) {
	if (frame.unmatched[side] + frame.unjudged[side] > frame.cost[side] / 2) return "var(--unmatched-fill)";
	const strength = Math.log(frameRatio(frame, side)) / Math.log(STRONGEST_RATIO);
	const percent = 100 * Math.sqrt(Math.min(Math.abs(strength), 1));
	return `color-mix(in oklab, var(--${strength > 0 ? "slower" : "faster"}-fill) ${percent.toFixed(0)}%, var(--neutral-fill))`;
}

/**
 * @param {DiffData} data
 * @param {DiffFrame} frame
 * @param {number} side
 */
function describeFrame(data, frame, side) {
	if (frame.share) return `${frame.share.map((share) => formatShare(share)).join(" → ")} of the kernel's samples`;
	const amount = (/** @type {number} */ cost) =>
		data.metric === "time" ? durationText(cost) : counted(Math.round(cost), "sample");
	const totals = frame.cost.map((cost, at) => `${amount(cost)} (${formatShare(cost / (data.nodes[0].cost[at] || 1))})`);
	const row = frame.row === null ? null : data.rows[frame.row];
	const ratio = frameRatio(frame, side);
	const parts = [];
	if (row) parts.push(`${row.verdict}: ${valueText(data, row, "before")} → ${valueText(data, row, "after")}${data.unit === "samples" ? "" : " per launch"}`);
	else if (ratio !== 1) parts.push(`${changeText(ratio - 1)} ${data.unit === "samples" ? "from the clear changes alone" : "for the same launches"}`);
	else if (frame.unmatched[side] + frame.unjudged[side] < frame.cost[side] / 2) parts.push("no change beyond the noise");
	if (!row && frame.unjudged[side]) parts.push(`${formatShare(frame.unjudged[side] / frame.cost[side])} resized, or too rare or noisy to judge`);
	if (!row && frame.unmatched[side]) parts.push(`${formatShare(frame.unmatched[side] / frame.cost[side])} ${side ? "new" : "gone"}`);
	return [...parts, `in all, ${totals.join(" → ")}`].join(" · ");
}

/**
 * @param {DiffData} data
 * @param {DiffFrame} frame
 * @param {number} side
 */
function frameLabel(data, frame, side) {
	const row = frame.row === null ? null : data.rows[frame.row];
	const ratio = frameRatio(frame, side);
	const name = row?.shape ? `${frame.short_name} ${row.shape}` : frame.short_name || "[unnamed]";
	return frame.share || Math.abs(ratio - 1) < 0.005 ? name : `${changeText(ratio - 1)} ${name}`;
}

export class DiffFlame {
	/** @param {DiffData} data */
	constructor(data) {
		this.data = data;
		for (const frame of data.nodes) {
			if (frame.parent === null) continue;
			frame.above = data.nodes[frame.parent];
			(frame.above.below ??= []).push(frame);
		}
		this.root = this.zoomed = data.nodes[0];
		this.side = this.root.cost[1] ? 1 : 0;
		this.graph = withAttributes(make("div"), { id: "flame" });
		this.pointed = withAttributes(make("div"), { id: "pointed", "aria-live": "polite" });
		this.reset = makeButton("plain", () => this.zoom(this.root), "Reset zoom");
		document.addEventListener("keydown", (event) => event.key === "Escape" && this.zoom(this.root));
		this.element = make("section", "", make("h2", "", "Where it changed"), this.toolbar(), this.pointed, this.graph);
		this.draw();
	}

	toolbar() {
		const choices = ["before", "after"].map((name, side) => {
			const input = withAttributes(make("input"), { type: "radio", name: "side" });
			input.checked = side === this.side;
			input.disabled = !this.root.cost[side];
			input.onchange = () => {
				this.side = side;
				while (!this.zoomed.cost[side]) this.zoomed = this.zoomed.above ?? this.root;
				this.draw();
			};
			return make("label", "", input, ` ${name}`);
		});
		const alone = this.data.unit === "samples";
		const legend = make(
			"span",
			"legend",
			legendItem("slower-fill", alone ? "more samples" : "slower"),
			legendItem("faster-fill", alone ? "fewer samples" : "faster"),
			legendItem("neutral-fill", "no clear change"),
			legendItem("unmatched-fill", "in one run only, or not comparable"),
		);
		return make("div", "toolbar", `Width: ${this.data.metric}`, ...choices, this.reset, legend);
	}

	/** @param {DiffFrame} frame */
	zoom(frame) {
		this.zoomed = frame;
		this.draw()?.focus({ preventScroll: true });
	}

	/** @param {DiffFrame} frame */
	point(frame) {
		this.pointed.replaceChildren(
			make("span", "name", frame.name),
			describeFrame(this.data, frame, this.side),
		);
	}

	/**
	 * @param {DiffFrame} frame
	 * @param {number} depth
	 * @param {number} left
	 * @param {number} width
	 */
	place(frame, depth, left, width) {
		const label = frameLabel(this.data, frame, this.side);
		const button = withAttributes(make("button", "", width > 0.02 && label), { title: frame.name, "aria-label": label });
		button.classList.toggle("kernel", frame.row !== null);
		Object.assign(button.style, {
			top: `${depth * FRAME_HEIGHT}px`,
			left: `${100 * left}%`,
			width: `${100 * width}%`,
			background: frameColour(frame, this.side),
		});
		button.onclick = () => this.zoom(frame);
		button.onmouseenter = button.onfocus = () => this.point(frame);
		this.graph.append(button);
		return button;
	}

	/** @returns {HTMLElement | undefined} The frame that is zoomed to. */
	draw() {
		const { side, zoomed } = this;
		this.graph.replaceChildren();
		const ancestors = [];
		for (let frame = zoomed.above; frame; frame = frame.above) ancestors.unshift(frame);
		ancestors.forEach((frame, depth) => this.place(frame, depth, 0, 1).classList.add("above"));
		let first;
		let deepest = 0;
		const waiting = [{ frame: zoomed, depth: ancestors.length, left: 0 }];
		for (const { frame, depth, left } of waiting) {
			const button = this.place(frame, depth, left, frame.cost[side] / zoomed.cost[side]);
			first ??= button;
			deepest = Math.max(deepest, depth);
			frame.below ??= linesUnder(this.data, frame);
			let next = left;
			// One order for both runs, so that frames stay in place when the width is switched.
			for (const child of frame.below.sort((a, b) => b.cost[1] - a.cost[1] || b.cost[0] - a.cost[0])) {
				const width = child.cost[side] / zoomed.cost[side];
				if (width >= NARROWEST_FRAME) waiting.push({ frame: child, depth: depth + 1, left: next });
				next += width;
			}
		}
		this.graph.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
		this.reset.disabled = zoomed === this.root;
		this.point(zoomed);
		return first;
	}
}
