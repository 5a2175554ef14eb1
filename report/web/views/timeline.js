// The strip of busy time, on which the user selects a range.

import { byId, make, plainText, titled } from "../common/dom.js";
import { formatNumber, formatShare, marked } from "../common/format.js";
import { busyShare, formatRange } from "../model/time_range.js";
import { HealthStrip } from "./health.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Profile } from "../model/profile.js" */
/** @import { Scope } from "../model/scope.js" */
/** @import { Navigate } from "../model/state.js" */
/** @import { BusyShare, StepRange } from "../model/time_range.js" */

/**
 * @param {BusyShare | null} busy
 * @returns {string}
 */
function busyText(busy) {
	return busy ? `busy ${marked(formatShare(busy.share, 1), busy.estimated)}${busy.isPartlyUntimed ? " where timed" : ""}` : "untimed";
}

export class Timeline {
	/**
	 * @param {Profile} profile
	 * @param {Navigate} navigate
	 * @param {(range: StepRange) => string} optionsOf What selects it on the command line.
	 */
	constructor(profile, navigate, optionsOf) {
		this.optionsOf = optionsOf;
		const { timeline, places } = profile.head;
		this.timeline = timeline;
		this.navigate = navigate;
		this.strip = byId("strip");
		this.hasBusy = places.some((place) => place.busy.length > 0);
		const isShown = timeline.stepNs > 0 && (this.hasBusy || !timeline.lack);
		this.count = isShown ? Math.min(128, Math.max(1, Math.ceil(timeline.durationNs / timeline.stepNs))) : 0;
		this.health = new HealthStrip(profile, this.count);
		/** Where a drag or a run of Shift and arrows began, and where it is. */
		this.anchor = this.cursor = 0;
		/** @type {Scope | null} */
		this.scope = null;
		this.metric = profile.head.metric;
		byId("timeline").hidden = !isShown;
		byId("all-time").addEventListener("click", () => {
			navigate({ time: "" });
			this.strip.focus();
		});
		if (timeline.lack) return;
		this.strip.addEventListener("keydown", (event) => this.onKey(event));
		this.strip.addEventListener("pointerdown", (event) => {
			if (event.button !== 0) return;
			this.strip.setPointerCapture(event.pointerId);
			this.cursor = this.stepAt(event);
			if (!event.shiftKey) this.anchor = this.cursor;
			this.mark(this.dragged());
		});
		this.strip.addEventListener("pointermove", (event) => {
			if (!this.strip.hasPointerCapture(event.pointerId)) return;
			this.cursor = this.stepAt(event);
			this.mark(this.dragged());
		});
		this.strip.addEventListener("pointerup", (event) => this.strip.hasPointerCapture(event.pointerId) && this.choose(false));
		this.strip.addEventListener("pointercancel", () => this.mark(this.scope?.range ?? null));
	}

	/**
	 * @param {PointerEvent} event
	 * @returns {number}
	 */
	stepAt(event) {
		const { left, width } = this.strip.getBoundingClientRect();
		return this.clamp(Math.floor(((event.clientX - left) / width) * this.count));
	}

	/**
	 * @param {number} step
	 * @returns {number}
	 */
	clamp(step) {
		return Math.max(0, Math.min(this.count - 1, step));
	}

	/** @returns {StepRange} The last step also holds what was delivered after the end. */
	dragged() {
		const to = Math.max(this.anchor, this.cursor) + 1;
		return { from: Math.min(this.anchor, this.cursor), to: to < this.count ? to : Infinity };
	}

	/** @param {boolean} replace */
	choose(replace) {
		const range = this.dragged();
		const time = formatRange(range, this.timeline.stepNs);
		this.navigate({ time }, { replace });
		this.mark(time ? range : null);
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		const hasRange = Boolean(this.scope?.range);
		if (event.key === "Escape" && hasRange) {
			event.stopPropagation();
			this.navigate({ time: "" });
		}
		const moves = { ArrowLeft: this.cursor - 1, ArrowRight: hasRange ? this.cursor + 1 : 0, Home: 0, End: this.count };
		const step = new Map(Object.entries(moves)).get(event.key);
		if (step === undefined || event.altKey) return;
		event.preventDefault();
		this.cursor = this.clamp(step);
		if (!event.shiftKey || !hasRange) this.anchor = this.cursor;
		this.choose(hasRange);
	}

	/**
	 * @param {Scope} scope
	 * @returns {(BusyShare | null)[]} Without kernel times, the metric in each step against its largest.
	 */
	heights(scope) {
		if (this.hasBusy) return Array.from({ length: this.count }, (_, step) => busyShare(scope, { from: step, to: step + 1 }));
		const sums = new Array(this.count).fill(0);
		scope.profile.eachPart("time", ({ place, metric, step, value }) => {
			if (scope.places[place] && metric === this.metric) sums[this.clamp(step)] += value;
		});
		const most = Math.max(1, ...sums);
		return sums.map((sum) => ({ share: sum / most, estimated: false }));
	}

	/**
	 * @param {Scope} scope
	 * @param {Metric} metric
	 */
	show(scope, metric) {
		if (this.count === 0 || (scope === this.scope && metric === this.metric)) return;
		this.metric = metric;
		const { range } = (this.scope = scope);
		const { stepNs, lack } = this.timeline;
		const bars = this.heights(scope).map((height, step) => {
			const bar = make("span", height ? (height.estimated ? "estimated" : "") : "unknown");
			bar.style.setProperty("--height", `${100 * (height?.share ?? 0)}%`);
			return titled(bar, lack ?? `${formatRange({ from: step, to: step + 1 }, stepNs)}${this.hasBusy ? `: ${busyText(height)}` : ""}`);
		});
		this.strip.replaceChildren(...bars);
		this.health.show(scope);
		if (range && formatRange(range, stepNs) !== formatRange(this.dragged(), stepNs)) {
			[this.anchor, this.cursor] = [this.clamp(range.from), this.clamp(range.to - 1)];
		}
		this.mark(range);
	}

	/** @param {StepRange | null} range */
	mark(range) {
		const { scope, timeline } = this;
		if (!scope) return;
		[...this.strip.children].forEach((bar, step) => bar.classList.toggle("outside", range !== null && (step < range.from || step >= range.to)));
		const text = range && formatRange(range, timeline.stepNs) && this.optionsOf(range);
		const hint = timeline.lack ? "use --time to select" : "drag to select a range";
		byId("strip-title").textContent = this.hasBusy ? `GPU ${range ? busyText(busyShare(scope, range)) : "busy"}` : this.metric;
		byId("range").textContent = plainText(text || `0 to ${formatNumber(timeline.durationNs, "time")}: ${hint}`);
		byId("all-time").hidden = !range;
	}
}
