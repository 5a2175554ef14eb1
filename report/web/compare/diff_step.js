// The step of both runs, and the breakdowns that explain its change.

import { make, withAttributes } from "../common/dom.js";
import { formatCount, formatShare, marked } from "../common/format.js";
import { changeText, durationText, tableOf } from "./parts.js";

/**
 * @typedef {object} StepRow
 * @property {string} label
 * @property {string | null} part
 * @property {number} before_ms
 * @property {number} after_ms
 * @property {number} change_ms
 * @property {boolean} estimated
 *
 * @typedef {object} DiffStep
 * @property {number} before_ms
 * @property {number} after_ms
 * @property {number} count_before
 * @property {number} count_after
 * @property {number} change
 * @property {number} noise
 * @property {string} verdict
 * @property {boolean} without_communication
 * @property {string | null} explained_on
 * @property {StepRow[]} parts
 * @property {StepRow[]} ranks
 * @property {StepRow[]} callers
 * @property {StepRow[]} modules
 * @property {StepRow[]} kernels
 */

const BREAKDOWNS = /** @type {const} */ (["parts", "ranks", "callers", "modules", "kernels"]);

/**
 * @param {number} ms
 * @param {boolean} [estimated]
 */
function amountText(ms, estimated) {
	return ms < 1e-6 ? "–" : durationText(ms * 1e6, estimated);
}

/**
 * @param {StepRow} row
 * @param {number} reach The change that fills half of the bar's room.
 * @param {boolean} showsPart
 */
function stepRow({ label, part, before_ms, after_ms, change_ms, estimated }, reach, showsPart) {
	const bar = make("span", change_ms > 0 ? "slower" : "faster");
	bar.style[change_ms > 0 ? "left" : "right"] = "50%";
	bar.style.width = `${(50 * Math.abs(change_ms)) / reach}%`;
	const size = amountText(Math.abs(change_ms));
	const change = size === "–" ? size : marked(`${change_ms > 0 ? "+" : "−"}${size}`, estimated);
	return make(
		"tr",
		"",
		make("td", "grow", make("span", "name", label), showsPart && part && make("span", "quiet", ` ${part}`)),
		...[amountText(before_ms, estimated), amountText(after_ms, estimated), change].map((text) => make("td", "number", text)),
		make("td", "", withAttributes(make("span", "interval bar", bar), { "aria-hidden": "true" })),
	);
}

/** @param {DiffStep} step */
export function stepSection(step) {
	const shown = BREAKDOWNS.filter((key) => (key === "parts" ? step[key].length > 0 : step[key].length > 1 && step.verdict !== "same"));
	const changes = shown.flatMap((key) => step[key].map((row) => Math.abs(row.change_ms)));
	// Changes within the noise stay short.
	const reach = Math.max(step.noise * step.before_ms, ...changes);
	const tables = shown.map((key) => {
		const place = step.explained_on && key !== "parts" && key !== "ranks" ? `, on ${step.explained_on}` : "";
		const rows = step[key].map((row) => stepRow(row, reach, key === "callers"));
		return make("div", "card", tableOf(`step-${key}`, [`By ${key.slice(0, -1)}${place}`, ">Before", ">After", ">Change", ""], rows));
	});
	const figures = make(
		"p",
		"",
		make("span", `verdict ${step.verdict}`, `${step.verdict} ${changeText(step.change)}`),
		` ${amountText(step.before_ms)} → ${amountText(step.after_ms)} `,
		make("span", "quiet", `over ${formatCount(step.count_before)} and ${formatCount(step.count_after)} steps, with noise of ±${formatShare(step.noise)}.`),
		tables.length > 1 && make("span", "quiet", " Each table sums to the step."),
	);
	const heading = `Time per step${step.without_communication ? ", without communication" : ""}`;
	return withAttributes(make("section", "", make("h2", "", heading), figures, make("div", "cards breakdowns", ...tables)), { id: "step" });
}
