// The timeline of one kept stretch: choosing it, zooming, panning and selecting its events.

import { byId, make, onChoice, placeTooltip, plainText, refill, setOptions, swatch } from "../common/dom.js";
import { counted, formatCount } from "../common/format.js";
import { largestOf } from "../common/util.js";
import { eventLabel, eventTime, formatSpan, parseSpan, spanWithin, stretchLabel, wholeSpan } from "../model/stretches.js";
import { PAINTS, StretchCanvas, nearestEvent } from "./stretch_canvas.js";
import { eventSections } from "./stretch_panel.js";

/** @import { Page } from "../main.js" */
/** @import { Span, Stretch, StretchEvent, StretchRole } from "../model/stretches.js" */

/** Browsers limit how often a page may change its URL, so a turning wheel does that only when it rests. */
const REST_MS = 150;
const ZOOM_STEP = 2;
/** Pixels that a wheel must turn for one step. */
const WHEEL_STEP = 120;
const LEAST_DRAG = 4;

const LEGEND = { kernel: "kernel", transfer: "transfer", launch: "launch", wait: "waits for the GPU", running: "runs", stalled: "blocked, asleep or without a CPU", waiting: "waits for input", sample: "CPU sample" };
/** @type {[StretchRole, string][]} */
const ROLES = [["spike", "spikes"], ["pause", "other pauses"], ["ordinary", "ordinary stretches"]];

export class StretchView {
	/** @param {Page} page */
	constructor(page) {
		this.page = page;
		this.canvas = new StretchCanvas(page.profile);
		/** @type {Stretch | null} */
		this.stretch = null;
		/** @type {StretchEvent[]} */
		this.events = [];
		/** @type {StretchEvent[]} The selected event, and then those linked to it. */
		this.chosen = [];
		/** @type {Span} During a gesture it is ahead of the page's state. */
		this.span = this.whole = { from: 0, to: 1 };
		this.timer = 0;
		/** @type {{x: number, span: Span, hasMoved: boolean} | null} */
		this.drag = null;

		const legend = Object.entries(LEGEND).map(([paint, label]) => make("li", "", swatch(PAINTS[paint][0]), label));
		byId("lanes-legend").append(...legend, make("li", "", swatch("notice"), "the spike"));
		onChoice("stretch-choice", (stretch) => page.navigate({ stretch, span: "", event: "" }));
		byId("zoom-in").addEventListener("click", () => this.zoom(1 / ZOOM_STEP));
		byId("zoom-out").addEventListener("click", () => this.zoom(ZOOM_STEP));
		byId("zoom-reset").addEventListener("click", () => this.jump(this.whole));
		this.listen(this.canvas.scroller);
		new ResizeObserver(() => this.draw()).observe(this.canvas.scroller);
		matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
	}

	/** @param {HTMLElement} lanes */
	listen(lanes) {
		lanes.addEventListener("scroll", () => this.draw());
		lanes.addEventListener("keydown", (event) => this.onKey(event));
		lanes.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
		lanes.addEventListener("pointerdown", (event) => {
			// What is right of the canvas is the scroll bar.
			if (event.button !== 0 || this.canvas.timeAt(event.clientX) > this.span.to) return;
			lanes.setPointerCapture(event.pointerId);
			this.drag = { x: event.clientX, span: this.span, hasMoved: false };
		});
		lanes.addEventListener("pointermove", (event) => this.onMove(event));
		lanes.addEventListener("pointerup", (event) => {
			const hit = this.drag?.hasMoved === false && this.canvas.eventAt(event);
			if (hit) this.select(hit, this.span, false);
			this.drag = null;
		});
		lanes.addEventListener("pointercancel", () => (this.drag = null));
		lanes.addEventListener("pointerleave", () => (byId("tooltip").hidden = true));
		lanes.addEventListener("dblclick", () => this.zoomToSelected());
	}

	/** @returns {Stretch | undefined} The chosen one if the filters leave it, or else their longest spike. */
	current() {
		const { profile, state } = this.page;
		const offered = profile.stretches.offered(state);
		return offered.find(({ index }) => String(index) === state.stretch) ?? offered.find(({ role }) => role === "spike") ?? offered[0];
	}

	/** @param {Stretch} stretch */
	open(stretch) {
		const { profile, state, navigate } = this.page;
		const filters = profile.stretches.offered(state).includes(stretch) ? {} : { rank: "", process: "", gpu: "" };
		navigate({ ...filters, tab: "stretch", stretch: String(stretch.index), span: "", event: "" });
		this.canvas.scroller.focus();
	}

	/**
	 * @param {Span} span
	 * @returns {{stretch: string, span: string}}
	 */
	stateOf(span) {
		return { stretch: String(this.stretch?.index ?? ""), span: formatSpan(spanWithin(span, this.whole), this.whole) };
	}

	/** @param {Span} span A place that Back returns from. */
	jump(span) {
		this.page.navigate(this.stateOf(span));
	}

	/** @param {Span} span A part of a gesture. */
	slide(span) {
		this.span = spanWithin(span, this.whole);
		byId("tooltip").hidden = true;
		this.draw();
		clearTimeout(this.timer);
		this.timer = window.setTimeout(() => this.page.state.tab === "stretch" && this.page.navigate(this.stateOf(this.span), { replace: true }), REST_MS);
	}

	/**
	 * @param {number} factor
	 * @param {number} [fixedNs] What stays in its place: by default the selected event if that is in view, or else the middle.
	 */
	zoom(factor, fixedNs) {
		const { from, to } = this.span;
		const selectedNs = this.chosen[0]?.startNs;
		const at = fixedNs ?? (selectedNs >= from && selectedNs <= to ? selectedNs : (from + to) / 2);
		this.slide({ from: at - (at - from) * factor, to: at + (to - at) * factor });
	}

	/**
	 * @param {number} part Of the width.
	 * @param {Span} [span]
	 */
	pan(part, { from, to } = this.span) {
		this.slide({ from: from + part * (to - from), to: to + part * (to - from) });
	}

	zoomToSelected() {
		const [event] = this.chosen;
		if (!event) return;
		const margin = event.durationNs / 2 || (this.span.to - this.span.from) / 20;
		this.jump({ from: event.startNs - margin, to: event.startNs + event.durationNs + margin });
	}

	/**
	 * @param {StretchEvent} event
	 * @param {Span} span
	 * @param {boolean} replace
	 */
	select({ index }, span, replace) {
		this.page.navigate({ ...this.stateOf(span), event: String(index) }, { replace });
	}

	/**
	 * Selects it, and brings it into view.
	 * @param {StretchEvent} event
	 * @param {boolean} replace
	 */
	goTo(event, replace) {
		const { from, to } = this.span;
		const shift = event.startNs < to && event.startNs + event.durationNs >= from ? 0 : event.startNs - (from + to) / 2;
		this.select(event, { from: from + shift, to: to + shift }, replace);
	}

	/** @param {WheelEvent} event A pinch on a touchpad comes as Ctrl and the wheel. */
	onWheel(event) {
		const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_STEP / 3;
		if (event.ctrlKey || event.metaKey) this.zoom(ZOOM_STEP ** ((unit * event.deltaY) / WHEEL_STEP), this.canvas.timeAt(event.clientX));
		else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan((unit * (event.deltaX || event.deltaY)) / this.canvas.width);
		else return;
		event.preventDefault();
	}

	/** @param {PointerEvent} event */
	onMove(event) {
		const { drag } = this;
		if (drag && (drag.hasMoved ||= Math.abs(event.clientX - drag.x) >= LEAST_DRAG)) return this.pan((drag.x - event.clientX) / this.canvas.width, drag.span);
		const hit = this.canvas.eventAt(event);
		const tooltip = byId("tooltip");
		tooltip.hidden = !hit;
		if (!hit) return;
		tooltip.replaceChildren(make("code", "", `${hit.kind === "launch" ? "launch of " : ""}${eventLabel(this.page.profile, hit)}`), eventTime(hit));
		placeTooltip(event.clientX, event.clientY);
	}

	/**
	 * @param {number} along Its row.
	 * @param {number} across The rows.
	 */
	step(along, across) {
		const { canvas, span } = this;
		const [event] = this.chosen;
		if (!event) return canvas.rows.length > 0 && this.goTo(nearestEvent(canvas.rows[0].events, (span.from + span.to) / 2), false);
		const row = canvas.rows[canvas.rows.indexOf(canvas.rowOf(event)) + across];
		const next = across ? row && nearestEvent(row.events, event.startNs + event.durationNs / 2) : row.events[row.events.indexOf(event) + along];
		return next && this.goTo(next, true);
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		/** @type {(direction: number) => () => void} */
		const sideways = (direction) => () => (event.shiftKey ? this.pan(direction / 4) : this.step(direction, 0));
		const zoomIn = () => this.zoom(1 / ZOOM_STEP);
		const actions = {
			...{ ArrowLeft: sideways(-1), ArrowRight: sideways(1), ArrowUp: () => this.step(0, -1), ArrowDown: () => this.step(0, 1) },
			...{ "+": zoomIn, "=": zoomIn, "-": () => this.zoom(ZOOM_STEP), Enter: () => this.zoomToSelected(), Escape: () => this.jump(this.whole) },
		};
		const action = new Map(Object.entries(actions)).get(event.key);
		if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
		event.preventDefault();
		action();
	}

	/**
	 * @param {Stretch} stretch
	 * @returns {StretchEvent | undefined} What the panel shows at first: the long kernel, or what the thread did for most of the gap.
	 */
	firstEvent({ role, isOfKernel, thread, atNs, durationNs }) {
		if (role === "ordinary") return undefined;
		const candidates = this.events.filter((event) => (isOfKernel ? event.kind === "kernel" || event.kind === "wait" : event.lane === thread && event.stack));
		/** @type {(event: StretchEvent) => number} */
		const overlap = (event) => Math.min(event.startNs + event.durationNs + 1, atNs + durationNs) - Math.max(event.startNs, atNs);
		return candidates.find((event) => event.kind === "kernel" && event.startNs === atNs) ?? largestOf(candidates, overlap);
	}

	/**
	 * @param {Stretch} stretch
	 * @returns {HTMLElement[]}
	 */
	describe(stretch) {
		const { list, totals } = this.page.profile.stretches;
		const cuts = ROLES.flatMap(([role, noun]) => {
			const count = list.filter((one) => one.role === role).length;
			return count < totals[role] ? [`${formatCount(count)} of ${formatCount(totals[role])} ${noun}`] : [];
		});
		const notes = [
			`${new Date(stretch.wallMs).toISOString()}, ${counted(stretch.count, "event")}.`,
			stretch.omitted > 0 && `The recorder had no room for ${formatCount(stretch.omitted)} more.`,
			this.page.profile.head.filters ? "What the filters leave out is not drawn." : !this.events.some(({ kind }) => kind === "kernel") && "No kernel was timed here.",
			cuts.length > 0 && `To stay small, this page holds ${cuts.join(" and ")}, the worst first. gpusample report --rank or --time shows others.`,
		];
		return [make("p", "amount", stretch.cause || "This stretch was kept to show what is usual."), make("p", "quiet", notes.filter(Boolean).join(" "))];
	}

	/** @param {Stretch | undefined} stretch */
	load(stretch) {
		const { stretches } = this.page.profile;
		this.stretch = stretch ?? null;
		this.events = stretch ? stretches.readEvents(stretch) : [];
		this.canvas.layOut(stretch ? stretches.lanesOf(stretch, this.events) : []);
		byId("stretch-cause").replaceChildren(...(stretch ? this.describe(stretch) : [make("p", "notice", "This page holds no stretch of what the filters leave. Write one with gpusample report and --rank, --pid or --gpu.")]));
		byId("lanes").hidden = byId("axis").hidden = !stretch;
	}

	/** @param {StretchEvent | undefined} event */
	showPanel(event) {
		const linked = !event ? [] : event.launch >= 0 ? [this.events[event.launch]] : this.events.filter(({ launch }) => launch === event.index);
		this.chosen = event ? [event, ...linked] : [];
		const hint = make("p", "quiet", "Select an event to see its stack.");
		refill(byId("event-panel"), event ? eventSections(this.page, event, linked, (other) => this.goTo(other, false)) : [hint]);
		byId("event-panel").scrollTop = 0;
		byId("event-spoken").textContent = event ? plainText(`${event.kind} ${eventLabel(this.page.profile, event)}, ${eventTime(event)}`) : "";
		if (event) this.canvas.scrollTo(event);
	}

	draw() {
		if (!this.stretch) return;
		this.canvas.draw(this.stretch, this.span, this.chosen);
		byId("zoom-reset").toggleAttribute("disabled", !formatSpan(this.span, this.whole));
	}

	show() {
		const { profile, state } = this.page;
		const stretch = this.current();
		const offered = profile.stretches.offered(state);
		const options = ROLES.flatMap(([role]) => offered.filter((one) => one.role === role));
		setOptions("stretch-choice", options.map((one) => [String(one.index), `${one.role === "ordinary" ? "" : `${one.role}: `}${stretchLabel(one)}`]), String(stretch?.index));
		const isNew = stretch !== this.stretch;
		if (isNew) this.load(stretch);
		// A span and an event mean nothing in the stretch that stands in for one which a filter hides.
		const isMeant = String(stretch?.index) === state.stretch;
		const event = (isMeant && state.event && this.events[Number(state.event)]) || (stretch && this.firstEvent(stretch));
		if (isNew || event !== this.chosen[0]) this.showPanel(event);
		clearTimeout(this.timer);
		if (stretch) this.span = parseSpan(isMeant ? state.span : "", (this.whole = wholeSpan(stretch)));
		this.draw();
	}
}
