// Draws a kernel's limits, which are of the whole recording, and its loops.

import { heading, limitedList, make, makeButton } from "../common/dom.js";
import { counted, formatShare, marked } from "../common/format.js";

/** @import { Page } from "../main.js" */
/** @import { Kernel, Loop } from "../model/profile.js" */
/** @import { KernelCode } from "./source.js" */

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @returns {HTMLElement[]}
 */
export function limitsSection({ scope }, { limits, communication }) {
	if (!limits || communication) return [];
	const rows = limits.rows.map(([title, text]) => make("div", "limit-row", make("span", "quiet", title), make("span", "", text)));
	return [heading("Limits", scope.isFiltered ? "Of the whole recording." : ""), ...rows, make("p", "bound", limits.text)];
}

/**
 * @param {Kernel} kernel
 * @param {Loop} loop
 * @returns {number[]} With those of the loops within it.
 */
export function instructionsOf(kernel, loop) {
	return loop.runs.flatMap(([first, count]) => Array.from({ length: count }, (_, i) => kernel.first + first + i));
}

/**
 * @param {Loop} loop
 * @returns {string}
 */
export function loopLabel({ label, length }) {
	return `${label}: ${counted(length, "instruction")}`;
}

/**
 * @param {Page} page
 * @param {KernelCode} code
 * @param {number} chosen An instruction. The loops around it are marked.
 * @returns {HTMLElement[]}
 */
export function loopSection({ navigate }, code, chosen) {
	const loops = code.hotLoops();
	if (loops.length === 0) return [];
	/** @type {(one: (typeof loops)[0]) => HTMLElement} */
	const row = ({ loop, instructions, value, estimated }) => {
		const text = make(code.loopsAround(chosen).includes(loop) ? "strong" : "span", "text", loopLabel(loop));
		text.style.paddingLeft = `${12 * (loop.depth - 1)}px`;
		const share = make("span", "number", marked(formatShare(value, code.total), estimated));
		return makeButton("child-row loop-row", () => navigate({ line: "", instruction: String(code.hottestOf(instructions)) }), share, text);
	};
	return [heading("Loops", "Each with the loops within it."), limitedList(loops, 6, "loops", (shown) => shown.map(row))];
}
