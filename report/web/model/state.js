// What the user has chosen, and its form in the URL.

import { PLACE_KEYS } from "./scope.js";
import { STEPS_BELOW_LINE } from "./tree.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Profile } from "./profile.js" */

/**
 * @typedef {object} ViewState
 * @property {"graph" | "kernels" | "source" | "modules" | "stretch"} tab
 * @property {Metric} metric
 * @property {"kernel" | "line" | "instruction" | "stall"} depth
 * @property {boolean} inverted
 * @property {boolean} mine Frames of libraries and frameworks are folded into their callers.
 * @property {boolean} byStall
 * @property {boolean} caused Samples stand on what caused a wait, and not on what waited.
 * @property {boolean} notIssued
 * @property {boolean} mergeLayers
 * @property {string} module An index, or empty.
 * @property {boolean} brief The summary is hidden.
 * @property {string} search
 * @property {string} process
 * @property {string} rank
 * @property {string} gpu
 * @property {string} time As --time takes it, in seconds.
 * @property {string} pivot In the inverted graph, the key of the function or line that it starts from; or empty.
 * @property {string} zoom The address of a frame, as is the next.
 * @property {string} frame
 * @property {string} sort A column of the kernels' table, after a "-" for the reverse order.
 * @property {string} kernel An index, as are the next two; or empty.
 * @property {string} line
 * @property {string} instruction
 * @property {string} stretch An index, as is the next; or empty.
 * @property {string} event
 * @property {string} span The part of the stretch that is in view, in nanoseconds.
 */

/** @typedef {(changes: Partial<ViewState>, options?: {replace?: boolean}) => void} Navigate With `replace`, Back passes over it. */

/**
 * @param {Profile} profile
 * @returns {ViewState}
 */
export function firstState(profile) {
	return {
		...{ tab: "graph", metric: profile.head.metric, depth: "stall" },
		...{ inverted: false, mine: false, byStall: false, caused: false, notIssued: false, brief: false },
		...{ search: "", process: "", rank: "", gpu: "", time: "", pivot: "", zoom: "", frame: "", sort: "", kernel: "", line: "", instruction: "" },
		...{ mergeLayers: false, module: "", stretch: "", span: "", event: "" },
	};
}

/**
 * A link may be cut off, edited, or one to another report.
 * @param {Profile} profile
 * @param {string} hash
 * @returns {ViewState}
 */
export function stateFromHash(profile, hash) {
	const given = new URLSearchParams(hash.slice(1));
	/** @type {(count: number) => (text: string) => boolean} */
	const isIndexBelow = (count) => (text) => /^\d+$/.test(text) && Number(text) < count;
	/** @type {(words: string[]) => (text: string) => boolean} */
	const isAmong = (words) => (text) => words.includes(text);
	/** @type {Record<string, (text: string) => boolean>} */
	const checks = {
		tab: isAmong(["graph", "kernels", "source", ...(profile.columns("stack_modules").length ? ["modules"] : []), ...(profile.stretches.list.length ? ["stretch"] : [])]),
		metric: isAmong(profile.metrics),
		depth: isAmong(Object.keys(STEPS_BELOW_LINE)),
		pivot: isIndexBelow(2 ** 31),
		kernel: isIndexBelow(profile.kernels.length),
		line: isIndexBelow(profile.frames.length),
		instruction: isIndexBelow(profile.code.count),
		...Object.fromEntries(Object.entries(PLACE_KEYS).map(([name, keyOf]) => [name, isAmong(profile.head.places.map(keyOf))])),
	};
	const entries = Object.entries(firstState(profile)).map(([name, usual]) => {
		const text = given.get(name);
		if (text === null || checks[name]?.(text) === false) return [name, usual];
		return [name, typeof usual === "boolean" ? text === "1" : text];
	});
	return Object.fromEntries(entries);
}

/**
 * @param {Profile} profile
 * @param {ViewState} state
 * @returns {string}
 */
export function hashOfState(profile, state) {
	const usual = new Map(Object.entries(firstState(profile)));
	const changed = Object.entries(state).filter(([name, value]) => value !== usual.get(name));
	return `#${new URLSearchParams(changed.map(([name, value]) => [name, value === true ? "1" : String(value)]))}`;
}
