// The page's filters as options of the command line.

import { PLACE_KEYS } from "./scope.js";
import { formatRange, parseRange } from "./time_range.js";

/** @import { Profile } from "./profile.js" */
/** @import { ViewState } from "./state.js" */
/** @import { StepRange } from "./time_range.js" */

/** An option and its value, which is quoted as text_print_shell_word() does it. */
const OPTION = /--(\w+) (?:'[^']*'|\\'|[^' ])+/g;

/**
 * @param {Profile} profile
 * @param {ViewState} state
 * @param {StepRange} range
 * @returns {string} Those that give the same selection, with the ones that the page was written with.
 */
export function filterOptionsText({ head }, state, range) {
	const { stepNs, givenNs } = head.timeline;
	const given = givenNs && parseRange(givenNs.map((ns) => (ns < 2 ** 63 ? (ns / 1e9).toFixed(9) : "")).join(".."), stepNs);
	const both = { from: Math.max(range.from, given?.from ?? 0), to: Math.min(range.to, given?.to ?? Infinity) };
	const chosen = new Map([
		["time", formatRange(both.from < both.to ? both : range, stepNs)],
		["rank", state.rank],
		["pid", String(head.places.find((place) => PLACE_KEYS.process(place) === state.process)?.pid ?? "")],
		["gpu", state.gpu],
	]);
	/** @type {(word: string) => string} */
	const quoted = (word) => (/^[\w.:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
	const own = [...chosen].flatMap(([name, value]) => (value ? [`--${name} ${quoted(value)}`] : []));
	const others = [...head.filters.matchAll(OPTION)].flatMap(([option, name]) => (chosen.get(name) ? [] : [option]));
	return [...own, ...others].join(" ");
}
