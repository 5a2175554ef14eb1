// The keys of the flame graph's frames, and what they are called.

import { baseName } from "../common/format.js";
import { NO_KEY } from "./grouping.js";
import { ISSUING } from "./stall_mix.js";

/** @import { FrameKind, Kernel, Profile } from "./profile.js" */

/** @typedef {FrameKind | Kernel["kind"] | "root" | "blocked" | "line" | "instruction" | "stall"} NodeKind */

/** A key is one of these in its low bits, and above them the index of such a thing. */
export const KEY = { function: 0, kernel: 1, line: 2, instruction: 3, stall: 4 };

/** @type {(type: number, index: number) => number} */
export const makeKey = (type, index) => (index << 3) | type;
/** @type {(key: number) => number} */
export const keyType = (key) => key & 7;
/** @type {(key: number) => number} */
export const keyIndex = (key) => key >> 3;

/** @type {Record<NodeKind, string>} In the order of the legend. */
export const KIND_LABELS = {
	root: "whole profile",
	thread: "thread",
	python: "Python function",
	host: "host function",
	range: "NVTX range",
	capture: "graph capture",
	module: "module",
	operator: "operator",
	backward: "backward",
	unlinked: "unlinked backward",
	recomputed: "recomputation",
	marker: "missing stack",
	state: "thread's state",
	blocked: "blocked",
	transfer: "memory transfer",
	kernel: "GPU kernel",
	device: "device function",
	line: "source line",
	instruction: "instruction",
	stall: "stall reason",
};

/**
 * @param {Profile} profile
 * @param {number} key
 * @returns {NodeKind}
 */
export function kindOf(profile, key) {
	if (key === NO_KEY) return "root";
	const type = keyType(key);
	if (type === KEY.function) return profile.functions[keyIndex(key)].kind;
	if (type !== KEY.kernel) return type === KEY.line ? "line" : type === KEY.stall ? "stall" : "instruction";
	const { kind, name } = profile.kernels[keyIndex(key)];
	return kind === "state" && name.startsWith("[blocked") ? "blocked" : kind;
}

/**
 * @param {Profile} profile
 * @param {number} frame One whose line is known.
 * @returns {{name: string, full: string}}
 */
export function lineLabels(profile, frame) {
	const { file, line } = profile.frames[frame];
	const full = `${profile.head.files[file].path}:${line}`;
	return { name: baseName(full), full };
}

/**
 * @param {Profile} profile
 * @param {number} key
 * @returns {{name: string, full: string, module?: string, inlined?: boolean}}
 */
export function namesOf(profile, key) {
	if (key === NO_KEY) return { name: "all", full: "all" };
	const [type, index] = [keyType(key), keyIndex(key)];
	if (type === KEY.function) return profile.functions[index];
	if (type === KEY.kernel) return profile.kernels[index];
	if (type === KEY.line) return lineLabels(profile, index);
	const name = type === KEY.stall ? profile.head.stalls[index].name : profile.code.label(index);
	return { name, full: name };
}

/**
 * @param {Profile} profile
 * @param {number} key
 * @returns {string}
 */
export function kindLabel(profile, key) {
	const kind = kindOf(profile, key);
	const { name, inlined } = namesOf(profile, key);
	if (kind === "stall" && name === ISSUING) return "issuing";
	return `${inlined ? "inlined " : ""}${KIND_LABELS[kind]}`;
}

/**
 * @param {Profile} profile
 * @param {number} frame
 * @returns {string} Its function, and its line if that is known.
 */
export function frameLabel(profile, frame) {
	const { name } = profile.functions[profile.frames[frame].function];
	return profile.frames[frame].site < 0 ? name : `${name} (${lineLabels(profile, frame).name})`;
}
