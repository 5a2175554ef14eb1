// What the pages of diff and trend share.

import { fillInParts, filled, make, swatch, withAttributes } from "../common/dom.js";
import { counted, formatCount, formatNumber, formatShare, marked } from "../common/format.js";

/** @import { DiffData, DiffRow } from "./diff.js" */

/**
 * @typedef {{message: string, remedy: string}} CompareWarning
 * @typedef {{what: string, before: string | null, after: string | null}} Difference
 */

const ROWS_AT_ONCE = 15;

/**
 * @param {number} ns
 * @param {boolean} [estimated]
 */
export function durationText(ns, estimated) {
	return marked(formatNumber(ns, "time", 3), estimated);
}

/** @param {number} fraction */
export function changeText(fraction) {
	if (Math.abs(fraction) < 0.0005) return "0.0%";
	return `${fraction > 0 ? "+" : "−"}${formatShare(Math.abs(fraction))}`;
}

/** @param {string} started As in 2025-01-31T12:00:00Z. */
export function dateText(started) {
	return started.replace(/^(\d{4}-\d\d-\d\d)T([\d:]+)Z$/, "$1 $2 UTC");
}

/**
 * @param {string} color Its name in the style sheet.
 * @param {string} meaning
 */
export function legendItem(color, meaning) {
	return make("span", "", swatch(color), meaning);
}

/** @param {string} filters The options, as they were typed. */
export function filtersNote(filters) {
	return filters !== "" && withAttributes(make("p", "", "Only a part of each run counts here: ", make("code", "", filters)), { id: "filters" });
}

/** @param {CompareWarning[]} warnings */
export function warningsBox(warnings) {
	if (!warnings.length) return null;
	const items = warnings.map(({ message, remedy }) =>
		make("li", "", `${message} `, make("span", "quiet", remedy)),
	);
	const box = make("details", "warnings", make("summary", "", counted(warnings.length, "warning")));
	box.append(filled(make("ul"), items));
	box.open = warnings.length <= 3;
	return box;
}

/**
 * @param {string} id
 * @param {string[]} headings One that starts with ">" is over numbers.
 * @param {HTMLElement[]} rows
 */
export function tableOf(id, headings, rows) {
	const cells = headings.map((text) => withAttributes(make("th", text.startsWith(">") ? "number" : "", text.replace(">", "")), { scope: "col" }));
	return withAttributes(make("table", "", make("thead", "", make("tr", "", ...cells)), filled(make("tbody"), rows)), { id });
}

/**
 * A table as wide as the page, and its button for more rows. On a narrow screen its rows wrap, and
 * each cell carries its heading.
 * @param {string} id
 * @param {string[]} headings
 * @param {{indexes: number[], noun: string, render: (index: number) => HTMLElement}} rows
 */
export function wideTable(id, headings, { indexes, noun, render }) {
	const table = tableOf(id, headings, []);
	table.className = "wide";
	const headed = (/** @type {number} */ index) => {
		const row = render(index);
		[...row.children].forEach((cell, at) => cell.setAttribute("data-heading", headings[at].replace(">", "")));
		return row;
	};
	return [make("div", "scrolls", table), fillInParts(table.tBodies[0], indexes, ROWS_AT_ONCE, noun, (shown) => shown.map(headed))];
}

/**
 * @param {DiffData} data
 * @param {DiffRow} row
 * @param {"before" | "after"} side
 */
export function valueText(data, row, side) {
	const value = row[side];
	if (value === null) return "–";
	return data.metric === "time" ? durationText(value, row[`estimated_${side}`]) : formatCount(value, 3);
}
