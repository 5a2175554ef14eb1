// The stretches that the flight recorder kept event by event. Their columns:
//
//   stretches        JSON: a StretchIndex
//   stretch_events   for each, in the order of their starts: the time since the one before; 4 * kind, + 2 if its times are
//                    estimates, + 1 if it has a kernel; lane; a number for layer and row; kernel or name; duration;
//                    bytes, of a transfer only; stack + 1; how many events before it its launch is, or 0
//   stretch_stacks   depth, the index of the caller, frames

import { formatNumber, marked } from "../common/format.js";
import { groupBy, lazy } from "../common/util.js";
import { NumberReader, decodeText } from "./columns.js";

/** @import { Profile } from "./profile.js" */
/** @import { ViewState } from "./state.js" */

/** @typedef {"spike" | "pause" | "ordinary"} StretchRole A pause is long, and is no row of `gpusample spikes`. */

/**
 * @typedef {object} Stretch Its times count from the start of its recording.
 * @property {number} index
 * @property {number} id By which a finding refers to it.
 * @property {StretchRole} role
 * @property {string} name
 * @property {string} cause
 * @property {number} fromNs
 * @property {number} toNs
 * @property {number} atNs The spike's start.
 * @property {number} wallMs The same in Unix time.
 * @property {number} durationNs
 * @property {boolean} isOfKernel
 * @property {number} omitted Events for which the recorder had no room.
 * @property {number} offset Of its events in their column.
 * @property {number} count
 * @property {number} thread The lane that held the GPU up or launched the kernel, or -1.
 * @property {number} process
 * @property {{pid: number, rank: string, host: string, uuid: string}} place
 */

/** @typedef {{name: string, owner: string, process: number, isThread: boolean}} Lane */
/** @typedef {{list: Stretch[], lanes: Lane[], names: string[], totals: Record<StretchRole, number>}} StretchIndex `totals` are of the run. */
/** @typedef {"launch" | "kernel" | "transfer" | "wait" | "sample" | "state"} EventKind */
/** @typedef {{frames: number[], caller: number}} EventStack The root first. `caller` is an index into `frames`. */

/**
 * @typedef {object} StretchEvent
 * @property {number} index
 * @property {EventKind} kind
 * @property {number} startNs
 * @property {number} durationNs 0 for a moment.
 * @property {boolean} isEstimate Its times are.
 * @property {number} lane
 * @property {number} row Within its lane.
 * @property {number} kernel Or -1.
 * @property {string} name
 * @property {number} bytes
 * @property {EventStack | null} stack
 * @property {number} launch An event, or -1.
 */

/** @typedef {{lane: Lane, rows: StretchEvent[][]}} LaneRows */
/** @typedef {{from: number, to: number}} Span In nanoseconds. */

/** @type {EventKind[]} In the order of `enum event_kind`. */
const EVENT_KINDS = ["launch", "kernel", "transfer", "wait", "sample", "state"];
const SHORTEST_SPAN_NS = 100;

export class Stretches {
	/** @param {Profile} profile */
	constructor(profile) {
		this.profile = profile;
		/** @type {StretchIndex} */
		const { list, lanes, names, totals } = JSON.parse(decodeText(profile.columns("stretches")));
		this.list = list.map((stretch, index) => ({ ...stretch, index }));
		this.lanes = lanes;
		this.names = names;
		this.totals = totals;
		this.stacks = lazy(() => this.readStacks());
	}

	/** @returns {EventStack[]} */
	readStacks() {
		const stacks = [];
		for (const reader = new NumberReader(this.profile.columns("stretch_stacks")); !reader.done; ) {
			const [length, caller] = [reader.next(), reader.next()];
			stacks.push({ caller, frames: Array.from({ length }, () => reader.next()) });
		}
		return stacks;
	}

	/**
	 * @param {Stretch} stretch
	 * @returns {StretchEvent[]}
	 */
	readEvents({ offset, count }) {
		const reader = new NumberReader(this.profile.columns("stretch_events").subarray(offset));
		const stacks = this.stacks();
		/** @type {StretchEvent[]} */
		const events = [];
		for (let index = 0, startNs = 0; index < count; index++) {
			startNs += reader.next();
			const [flags, lane, row, subject, durationNs] = [reader.next(), reader.next(), reader.next(), reader.next(), reader.next()];
			const kind = EVENT_KINDS[flags >> 2];
			const bytes = kind === "transfer" ? reader.next() : 0;
			const [stack, back] = [stacks[reader.next() - 1] ?? null, reader.difference()];
			const [kernel, name] = flags & 1 ? [subject, this.profile.kernels[subject].name] : [-1, this.names[subject]];
			events.push({ index, kind, startNs, durationNs, isEstimate: Boolean(flags & 2), lane, row, kernel, name, bytes, stack, launch: back ? index - back : -1 });
		}
		return events;
	}

	/**
	 * @param {Stretch} stretch
	 * @param {StretchEvent[]} events
	 * @returns {LaneRows[]} The GPU first, then the thread that the spike is about, then its process, and last the threads that were only looked at.
	 */
	lanesOf(stretch, events) {
		const active = new Set(events.filter(({ kind }) => kind !== "state").map(({ lane }) => lane));
		/** @type {(index: number) => number} */
		const rankOf = (index) => (!this.lanes[index].isThread ? 0 : index === stretch.thread ? 1 : (this.lanes[index].process === stretch.process ? 2 : 3) + (active.has(index) ? 0 : 2));
		/** @type {(index: number) => string} */
		const nameOf = (index) => `${this.lanes[index].owner} ${this.lanes[index].name}`;
		const order = new Intl.Collator("en", { numeric: true });
		return [...groupBy(events, (event) => event.lane)]
			.sort(([a], [b]) => rankOf(a) - rankOf(b) || order.compare(nameOf(a), nameOf(b)))
			.map(([lane, own]) => ({ lane: this.lanes[lane], rows: [...groupBy(own, (event) => event.row)].sort(([a], [b]) => a - b).map(([, row]) => row) }));
	}

	/**
	 * @param {ViewState} state
	 * @returns {Stretch[]} Those of the chosen rank, process and GPU.
	 */
	offered({ rank, process, gpu }) {
		return this.list.filter(({ place }) => (!rank || place.rank === rank) && (!process || `${place.pid}@${place.host}` === process) && (!gpu || place.uuid === gpu));
	}
}

/**
 * @param {number} ns Since the start of a recording.
 * @param {number} [resolutionNs]
 * @returns {string}
 */
export function formatMoment(ns, resolutionNs = 1e6) {
	return `${(ns / 1e9).toFixed(Math.max(0, Math.min(9, 9 - Math.floor(Math.log10(resolutionNs) + 1e-9))))} s`;
}

/**
 * @param {Stretch} stretch
 * @returns {string}
 */
export function stretchLabel({ name, atNs, place }) {
	return `${name} at ${formatMoment(atNs)}${place.rank && `, rank ${place.rank}`}`;
}

/**
 * @param {Profile} profile
 * @param {StretchEvent} event
 * @returns {string} Of a thread's state, the function comes first.
 */
export function eventLabel(profile, { kind, name, stack }) {
	if (!stack || (kind !== "state" && kind !== "sample")) return name;
	return `${profile.functions[profile.frames[stack.frames[stack.caller]].function].name} ${name}`;
}

/**
 * @param {StretchEvent} event
 * @returns {string}
 */
export function eventTime({ startNs, durationNs, isEstimate }) {
	return `${durationNs ? `${marked(formatNumber(durationNs, "time"), isEstimate)} ` : ""}at ${marked(formatMoment(startNs, isEstimate ? 1e6 : 1e3), isEstimate)}`;
}

/**
 * @param {Stretch} stretch
 * @returns {Span}
 */
export function wholeSpan({ fromNs, toNs, atNs, durationNs }) {
	const from = Math.min(fromNs, atNs);
	return { from, to: Math.max(toNs, atNs + durationNs, from + SHORTEST_SPAN_NS) };
}

/**
 * @param {Span} span
 * @param {Span} whole
 * @returns {Span} Moved or cut so that it lies within `whole`.
 */
export function spanWithin({ from, to }, whole) {
	const length = Math.round(Math.min(Math.max(to - from, SHORTEST_SPAN_NS), whole.to - whole.from));
	const start = Math.round(Math.max(whole.from, Math.min((from + to - length) / 2, whole.to - length)));
	return { from: start, to: start + length };
}

/**
 * @param {string} text As in the URL.
 * @param {Span} whole
 * @returns {Span}
 */
export function parseSpan(text, whole) {
	const ends = /^(\d{1,19})\.\.(\d{1,19})$/.exec(text);
	return ends ? spanWithin({ from: Number(ends[1]), to: Number(ends[2]) }, whole) : whole;
}

/**
 * @param {Span} span
 * @param {Span} whole
 * @returns {string}
 */
export function formatSpan({ from, to }, whole) {
	return from === whole.from && to === whole.to ? "" : `${from}..${to}`;
}
