// The strip of NVML's readings, under that of busy time.

import { byId, make, titled } from "../common/dom.js";

/** @import { HealthFigure, Place, Profile } from "../model/profile.js" */
/** @import { Scope } from "../model/scope.js" */

/** Readings are a second apart, and so each stands for the shorter slices up to the next. */
const LONGEST_HOLD_NS = 1.25e9;

/**
 * @typedef {object} StepHealth
 * @property {(number | null)[]} means For each figure.
 * @property {string[]} throttles Which GPUs were held down, and why.
 */

/**
 * @param {Place[]} places
 * @param {number} figureCount
 * @param {number} fromNs
 * @param {number} toNs
 * @returns {StepHealth}
 */
function healthBetween(places, figureCount, fromNs, toNs) {
	const sums = new Float64Array(figureCount);
	const weights = new Float64Array(figureCount);
	const throttles = new Set();
	for (const place of places) {
		place.health.forEach(([start, end, throttle, means], index) => {
			const heldUntil = Math.max(end, Math.min(start + LONGEST_HOLD_NS, place.health[index + 1]?.[0] ?? Infinity));
			const overlap = Math.min(heldUntil, toNs) - Math.max(start, fromNs);
			if (overlap <= 0) return;
			if (throttle) throttles.add(`${place.rank ? `rank ${place.rank}` : place.uuid?.slice(0, 12)}: ${throttle}`);
			means.forEach((mean, figure) => {
				sums[figure] += (mean ?? 0) * overlap;
				weights[figure] += mean === null ? 0 : overlap;
			});
		});
	}
	return { means: Array.from(sums, (sum, figure) => (weights[figure] > 0 ? sum / weights[figure] : null)), throttles: [...throttles] };
}

/**
 * @param {HealthFigure} figure
 * @param {number} mean
 * @returns {string}
 */
function amountText({ unit }, mean) {
	const number = mean.toLocaleString("en-US", { maximumFractionDigits: unit ? 0 : 1 });
	return unit === "%" ? `${number}%` : `${number} ${unit}`.trim();
}

export class HealthStrip {
	/**
	 * @param {Profile} profile
	 * @param {number} count The steps of the timeline.
	 */
	constructor({ head }, count) {
		this.head = head;
		this.count = count;
		/** @type {StepHealth[]} */
		this.steps = [];
		this.choice = /** @type {HTMLSelectElement} */ (byId("health-figure"));
		head.healthFigures.forEach(({ label }, figure) => {
			const isKnown = head.places.some((place) => place.health.some((slice) => slice[3][figure] !== null));
			if (isKnown) this.choice.append(new Option(label, String(figure)));
		});
		this.isShown = this.choice.length > 0;
		byId("health").hidden = byId("health-strip").hidden = !this.isShown;
		this.choice.addEventListener("change", () => this.draw());
	}

	/** @param {Scope} scope */
	show(scope) {
		if (!this.isShown) return;
		const { healthFigures, timeline } = this.head;
		const places = this.head.places.filter((_, index) => scope.places[index]);
		this.steps = Array.from({ length: this.count }, (_, step) => healthBetween(places, healthFigures.length, step * timeline.stepNs, (step + 1) * timeline.stepNs));
		this.draw();
	}

	draw() {
		const figures = this.head.healthFigures;
		const chosen = Number(this.choice.value);
		const known = this.steps.flatMap(({ means }) => means[chosen] ?? []);
		const [least, most] = [Math.min(...known), Math.max(...known)];
		const top = figures[chosen].unit === "%" ? 100 : most || 1;
		const bars = this.steps.map(({ means, throttles }) => {
			const mean = means[chosen];
			const bar = make("span", mean === null ? "unknown" : throttles.length > 0 ? "throttled" : "");
			bar.style.setProperty("--height", `${(100 * (mean ?? 0)) / top}%`);
			const lines = means.flatMap((value, figure) => (value === null ? [] : `${figures[figure].label}: ${amountText(figures[figure], value)}`));
			return titled(bar, [...lines, ...throttles.slice(0, 8)].join("\n") || "no reading");
		});
		byId("health-strip").replaceChildren(...bars);
		const extremes = known.length > 0 ? [least, most].map((value) => amountText(figures[chosen], value)) : [];
		byId("health-range").textContent = [...new Set(extremes)].join(" to ");
	}
}
