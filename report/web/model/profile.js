// The data that the report carries. Its head is JSON, and the bulk is columns of numbers:
//
//   function_names, function_kinds   short name, full name ("" if the same) and module; kind
//   frames                           function, file + 1, line, flags (1 inlined, 2 a library's, 4 it tells calls apart)
//   stack_lengths, stack_frames      frames in common with the stack before, and further ones; those
//   stack_callers                    how far from each stack's end its caller stands
//   share_keys                       2 * kernel, + 1 where the next stack begins
//   share_values, share_spreads      for each share, those of all metrics that were recorded
//   place_*, time_*                  parts of shares: the step from the share before, a number for
//                                    place, metric and estimate, and the step in time; value; spread
//   shapes                           kernel, grid, block, registers, shared bytes, launches, time, least blocks of a pool
//   kernels                          JSON
//
// code.js, own_rows.js, modules.js and stretches.js describe the rest. A share is the part of a kernel that one stack launched.

import { groupBy, lazy, remember } from "../common/util.js";
import { Code } from "./code.js";
import { NumberReader, countNumbers, decodeText, varianceOf } from "./columns.js";
import { RowClasses } from "./own_rows.js";
import { assignStallColors } from "./stall_mix.js";
import { Stretches } from "./stretches.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Columns } from "./columns.js" */

/** @typedef {{path: string, text: string | null, changed: boolean}} SourceFile */
/** @typedef {"host" | "device" | "marker" | "python" | "thread" | "range" | "capture" | "module" | "backward" | "unlinked" | "recomputed" | "operator"} FrameKind */
/** @typedef {{kind: FrameKind, name: string, full: string, module: string, inlined: boolean}} NamedFunction */

/**
 * A function and a line within it.
 * @typedef {object} Frame
 * @property {number} function
 * @property {number} file -1 if unknown.
 * @property {number} line 0 if unknown.
 * @property {number} site The first frame on the same line of the same file, or -1 without a line.
 * @property {boolean} inlined
 * @property {boolean} library It is not the user's own code.
 * @property {boolean} tellsCallsApart The graph shows its line before what it calls.
 */

/**
 * @typedef {object} Advice
 * @property {string} title
 * @property {string} meaning
 * @property {string} remedy "" where the evidence supports none.
 * @property {string} bound The most that a fix could gain, in words.
 * @property {number} gain That, as a share of the kernel's time.
 * @property {number} step_gain And of the whole that the head's gainsOf names.
 * @property {boolean} hidden Its gain is too small for a remedy.
 * @property {number} samples
 * @property {number} share Of the kernel's samples, from 0 to 1.
 * @property {number} share_of_all
 * @property {boolean} estimated
 * @property {AdvicePlace[]} places
 */

/** @typedef {{label: string, evidence: string, samples: number, estimated: boolean, instruction: number, line: number | null}} AdvicePlace */

/**
 * @typedef {object} Loop
 * @property {string} label Its lines, or else its offsets.
 * @property {number} depth 1 for an outermost loop.
 * @property {number} length In instructions.
 * @property {[first: number, count: number][]} runs Its listed instructions, by their place in the kernel.
 */

/**
 * One of the compiler's, whose samples count for the lines of its calls. Instructions are numbered within the kernel.
 * @typedef {object} Routine
 * @property {number} first
 * @property {number} end
 * @property {{instruction: number, weight: number}[]} calls The weights sum to 1, but for rounding.
 * @property {boolean} shared Among several lines, whose parts are then estimates.
 */

/**
 * What stands at the end of a host stack.
 * @typedef {object} Kernel
 * @property {number} index
 * @property {"kernel" | "transfer" | "state"} kind
 * @property {string} name
 * @property {string} full
 * @property {number | null} meanNs
 * @property {number | null} medianNs
 * @property {number | null} registers
 * @property {number} instructions How many it has.
 * @property {number} first Its first instruction.
 * @property {Advice[]} [advice] The largest gain first.
 * @property {Routine[]} [routines]
 * @property {{bound: string | null, text: string, rows: [title: string, text: string][]}} [limits]
 * @property {Loop[]} [loops] Those with samples, each before those within it.
 * @property {string} [adviceNote] Why there is none.
 * @property {{brief: string, cause: string}} [noSamples] Why it has none.
 * @property {boolean} communication It moves data between GPUs.
 * @property {Metric[]} estimated Those of which a filter of the command line kept a part that rests on sampled stacks.
 * @property {boolean} scaled Such a filter kept a part of its samples, and its instructions have the proportions of all.
 * @property {boolean} uncountedLaunches It has more launches than were counted.
 * @property {boolean} allTimed Each of its launches has a duration.
 */

/**
 * One GPU in one process, or the process alone.
 * @typedef {object} Place
 * @property {string} host
 * @property {number} pid
 * @property {string} rank May be empty.
 * @property {string} command
 * @property {string | null} uuid
 * @property {string | null} gpu
 * @property {BusyStep[]} busy For each step in time.
 * @property {HealthSlice[]} health In order of time.
 * @property {number[]} timing For each step, some of TIMING_FLAGS.
 */

/** @typedef {{label: string, unit: string}} HealthFigure */
/** @typedef {[fromNs: number, toNs: number, throttle: string, means: (number | null)[]]} HealthSlice A mean for each HealthFigure. */

/** @typedef {[recordedNs: number, tracedNs: number, busyNs: number, untimedNs: number, estimated: number]} BusyStep As in profile/usage.h. */

/**
 * @typedef {object} Verdict
 * @property {string | null} bound
 * @property {string} text
 * @property {{name: string, uuid: string, pid: number, rank: number | null, busy: number, estimated: boolean}[]} gpus
 * @property {string[]} leads
 */

/** @typedef {{metric: Metric, function: string, file: string, line: number, rank: number}} Subject What a sentence names: a function of the host or "", and a rank or -1. */
/** @typedef {Subject & {text: string, remedy: string | null, command: string, share: number, stretch: number}} JobFinding */

/**
 * @typedef {object} Head
 * @property {JobFinding[]} findings
 * @property {"step" | "run" | "kernels"} gainsOf
 * @property {string} step A sentence, or "" without a steady step.
 * @property {HealthFigure[]} healthFigures
 * @property {string} title
 * @property {[label: string, text: string][]} facts
 * @property {Verdict} verdict
 * @property {{message: string, remedy: string}[]} warnings
 * @property {(Metric | null)[]} metricSlots All metrics, with null for those that were not recorded.
 * @property {Metric} metric The one to open on.
 * @property {string} filters Those of the command line, as they were typed.
 * @property {number} sampleDetail One of DETAIL in own_rows.js.
 * @property {{name: string, meaning: string}[]} stalls
 * @property {SourceFile[]} files
 * @property {Place[]} places
 * @property {string | null} placesLack Why there are no parts by place.
 * @property {{stepNs: number, durationNs: number, givenNs: [from: number, to: number] | null, lack: string | null}} timeline
 */

/** @typedef {{starts: Int32Array, frames: Int32Array}} Stacks The root first. `starts` has one more. */
/** @typedef {{values: Float64Array, variances: Float32Array, estimated: Uint8Array}} Amounts By share. */
/** @typedef {{grid: number[], block: number[], registers: number, sharedBytes: number, launches: number, time: number, poolBlocks: number, kernel: number}} Shape */
/** @typedef {{share: number, place: number, metric: Metric | null, step: number, value: number, spread: number}} Part */

/** @type {FrameKind[]} In the order of `enum frame_kind`. */
const FRAME_KINDS = ["host", "device", "marker", "python", "thread", "range", "capture", "module", "backward", "unlinked", "recomputed", "operator"];

/**
 * @param {number} count
 * @returns {Amounts}
 */
export function noAmounts(count) {
	return { values: new Float64Array(count), variances: new Float32Array(count), estimated: new Uint8Array(count) };
}

export class Profile {
	/**
	 * @param {Head} head
	 * @param {Columns} columns
	 */
	constructor(head, columns) {
		this.head = head;
		this.columns = columns;
		this.metrics = head.metricSlots.filter((metric) => metric !== null);
		/** @type {Kernel[]} */
		this.kernels = JSON.parse(decodeText(columns("kernels")));
		let first = 0;
		this.kernels.forEach((kernel, index) => {
			Object.assign(kernel, { index, first });
			first += kernel.instructions;
		});
		this.functions = this.readFunctions();
		this.frames = this.readFrames();
		/** By frame, for loops over many stacks. */
		this.sites = Int32Array.from(this.frames, (frame) => frame.site);
		this.stacks = this.readStacks();
		/** By stack, a frame. */
		this.callers = this.readCallers();
		this.shares = this.readShares();
		this.kernelShares = this.sortSharesByKernel();
		this.amounts = this.readAmounts();
		this.code = new Code(columns, this.kernels);
		this.rowClasses = lazy(() => new RowClasses(this));
		this.ownStacks = lazy(() => this.withoutLibraries());
		this.shapes = lazy(() => groupBy(this.readShapes(), (shape) => shape.kernel));
		this.stallColors = assignStallColors(head.stalls, this.code.waited);
		this.stretches = new Stretches(this);
	}

	/** @returns {NamedFunction[]} */
	readFunctions() {
		const names = decodeText(this.columns("function_names")).split("\0");
		return Array.from(this.columns("function_kinds"), (kind, i) => {
			const name = names[3 * i];
			return { kind: FRAME_KINDS[kind], name, full: names[3 * i + 1] || name, module: names[3 * i + 2], inlined: true };
		});
	}

	/** @returns {Frame[]} */
	readFrames() {
		/** @type {Frame[]} */
		const frames = [];
		/** @type {Map<number, number>} */
		const sites = new Map();
		for (const reader = new NumberReader(this.columns("frames")); !reader.done; ) {
			const [index, file, line, flags] = [reader.next(), reader.next() - 1, reader.next(), reader.next()];
			const site = file < 0 || !line ? -1 : remember(sites, line * this.head.files.length + file, () => frames.length);
			const inlined = Boolean(flags & 1);
			this.functions[index].inlined &&= inlined;
			frames.push({ function: index, file, line, site, inlined, library: Boolean(flags & 2), tellsCallsApart: Boolean(flags & 4) });
		}
		return frames;
	}

	/** @returns {Stacks} */
	readStacks() {
		const bytes = this.columns("stack_lengths");
		const starts = new Int32Array(countNumbers(bytes) / 2 + 1);
		for (let i = 1, reader = new NumberReader(bytes); i < starts.length; i++) starts[i] = starts[i - 1] + reader.next() + reader.next();
		const frames = new Int32Array(starts[starts.length - 1]);
		const lengths = new NumberReader(bytes);
		const ends = new NumberReader(this.columns("stack_frames"));
		for (let i = 0, at = 0, before = 0; i + 1 < starts.length; before = starts[i++]) {
			for (let common = lengths.next(); common > 0; common--) frames[at++] = frames[before++];
			for (let further = lengths.next(); further > 0; further--) frames[at++] = ends.next();
		}
		return { starts, frames };
	}

	/** @returns {Int32Array} */
	readCallers() {
		const { starts, frames } = this.stacks;
		const reader = new NumberReader(this.columns("stack_callers"));
		const callers = new Int32Array(starts.length - 1);
		for (let i = 0; i < callers.length; i++) callers[i] = frames[starts[i + 1] - reader.next()];
		return callers;
	}

	/** @returns {{count: number, kernel: Int32Array, stack: Int32Array}} */
	readShares() {
		const reader = new NumberReader(this.columns("share_keys"));
		const count = countNumbers(reader.bytes);
		const shares = { count, kernel: new Int32Array(count), stack: new Int32Array(count) };
		for (let i = 0, stack = -1; i < count; i++) {
			const key = reader.next();
			shares.kernel[i] = key >> 1;
			shares.stack[i] = stack += key & 1;
		}
		return shares;
	}

	/** @returns {Int32Array[]} */
	sortSharesByKernel() {
		const { count, kernel } = this.shares;
		const sizes = new Int32Array(this.kernels.length);
		for (let share = 0; share < count; share++) sizes[kernel[share]]++;
		const lists = Array.from(sizes, (size) => new Int32Array(size));
		for (let share = count - 1; share >= 0; share--) lists[kernel[share]][--sizes[kernel[share]]] = share;
		return lists;
	}

	/** @returns {Map<Metric, Amounts>} */
	readAmounts() {
		const values = new NumberReader(this.columns("share_values"));
		const spreads = new NumberReader(this.columns("share_spreads"));
		const byMetric = new Map(this.metrics.map((metric) => [metric, noAmounts(this.shares.count)]));
		const all = [...byMetric.values()];
		for (let share = 0; share < this.shares.count; share++) {
			for (const amounts of all) {
				const spread = spreads.next();
				amounts.values[share] = values.next();
				amounts.variances[share] = varianceOf(spread);
				amounts.estimated[share] = spread & 1;
			}
		}
		return byMetric;
	}

	/** @returns {Shape[]} */
	readShapes() {
		const shapes = [];
		for (const reader = new NumberReader(this.columns("shapes")); !reader.done; ) {
			const [kernel, ...sizes] = Array.from({ length: 12 }, () => reader.next());
			const [registers, sharedBytes, launches, time, poolBlocks] = sizes.slice(6);
			shapes.push({ kernel, grid: sizes.slice(0, 3), block: sizes.slice(3, 6), registers, sharedBytes, launches, time, poolBlocks });
		}
		return shapes;
	}

	/**
	 * @param {"place" | "time"} by
	 * @param {(part: Part) => void} visit Gets the same object each time: there may be millions.
	 */
	eachPart(by, visit) {
		const keys = new NumberReader(this.columns(`${by}_keys`));
		const values = new NumberReader(this.columns(`${by}_values`));
		const spreads = by === "place" ? new NumberReader(this.columns("place_spreads")) : null;
		const slots = this.head.metricSlots;
		/** @type {Part} */
		const part = { share: 0, place: 0, metric: null, step: 0, value: 0, spread: 0 };
		while (!keys.done) {
			part.share += keys.difference();
			const key = keys.next();
			part.place = Math.floor((key >> 1) / slots.length);
			part.metric = slots[(key >> 1) % slots.length];
			part.step = keys.next();
			part.value = values.next();
			part.spread = spreads ? spreads.next() : key & 1;
			visit(part);
		}
	}

	/** @returns {Stacks} */
	withoutLibraries() {
		const { starts, frames } = this.stacks;
		const isOwn = Uint8Array.from(this.frames, (frame) => Number(!frame.library));
		const own = { starts: new Int32Array(starts.length), frames: new Int32Array(frames.length) };
		for (let i = 1, at = 0; i < starts.length; i++) {
			for (let j = starts[i - 1]; j < starts[i]; j++) if (isOwn[frames[j]]) own.frames[at++] = frames[j];
			own.starts[i] = at;
		}
		return own;
	}

	/**
	 * @param {number} share
	 * @returns {number} The frame that `stats --by caller` names.
	 */
	callerOf(share) {
		return this.callers[this.shares.stack[share]];
	}
}
