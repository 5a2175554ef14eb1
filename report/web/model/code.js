// The kernels' instructions, numbered through all kernels, in the order of their code. The columns:
//
//   instructions    flags, the step from the offset before, how many paths back its own is (0: a new one)
//   paths           depth, the place of the user's own line in it, frames from the kernel's function on
//   sass            nvdisasm's text, or the opcode, or ""
//   waited_*        each instruction's number of rows; their stalls; their samples and not-issued ones
//   caused_*        the same, with a length of 0 for "as waited" and one more otherwise
//   waits           the number of causes, and for each its distance, the samples and their stall

import { formatOffset } from "../common/format.js";
import { lazy, sumOf } from "../common/util.js";
import { NumberReader, countNumbers, decodeText, startsOfTexts } from "./columns.js";

/** @import { Columns } from "./columns.js" */
/** @import { Kernel } from "./profile.js" */

export const INSTRUCTION_FLAGS = { startsSection: 1, estimated: 2, blameEstimated: 4, lacksCubin: 8 };

/**
 * A row is the samples of one instruction with one stall reason.
 * @typedef {object} Rows
 * @property {Int32Array} starts By instruction, with one more.
 * @property {Int32Array} instruction
 * @property {Int32Array} stall
 * @property {Float64Array} samples
 * @property {Float64Array} notIssued A part of the samples.
 */

/** @typedef {{waiter: number, cause: number, samples: number, stall: number}} Wait */

export class Code {
	/**
	 * @param {Columns} columns
	 * @param {Kernel[]} kernels
	 */
	constructor(columns, kernels) {
		this.columns = columns;
		this.count = sumOf(kernels, (kernel) => kernel.instructions);
		this.kernel = new Int32Array(this.count);
		for (const { index, first, instructions } of kernels) this.kernel.fill(index, first, first + instructions);
		this.flags = new Uint8Array(this.count);
		this.offset = new Float64Array(this.count);
		this.path = new Int32Array(this.count);
		this.readInstructions();
		/** @type {{frames: number[], own: number}[]} */
		this.paths = [];
		for (const reader = new NumberReader(columns("paths")); !reader.done; ) {
			const [length, own] = [reader.next(), reader.next()];
			this.paths.push({ own, frames: Array.from({ length }, () => reader.next()) });
		}
		this.waited = this.readRows("waited", null);
		this.caused = lazy(() => this.readRows("caused", this.waited));
		/** Each text is decoded when it is shown: a string for each instruction would stall a zoom. */
		this.textStarts = startsOfTexts(columns("sass"), this.count);
		this.lowerCaseLabels = lazy(() => Array.from(this.offset, (_, i) => this.label(i).toLowerCase()));
		this.waits = lazy(() => this.readWaits());
	}

	readInstructions() {
		const reader = new NumberReader(this.columns("instructions"));
		for (let i = 0, paths = 0; i < this.count; i++) {
			this.flags[i] = reader.next();
			this.offset[i] = reader.next() + (this.flags[i] & INSTRUCTION_FLAGS.startsSection ? 0 : this.offset[i - 1]);
			const back = reader.next();
			this.path[i] = back ? paths - back : paths++;
		}
	}

	/**
	 * @param {string} name
	 * @param {Rows | null} usual What a length of 0 stands for.
	 * @returns {Rows}
	 */
	readRows(name, usual) {
		const [lengths, stalls, samples] = ["lengths", "stalls", "samples"].map((what) => new NumberReader(this.columns(`${name}_${what}`)));
		const most = countNumbers(stalls.bytes) + (usual?.stall.length ?? 0);
		const starts = new Int32Array(this.count + 1);
		const rows = { starts, instruction: new Int32Array(most), stall: new Int32Array(most), samples: new Float64Array(most), notIssued: new Float64Array(most) };
		for (let i = 0, at = 0; i < this.count; starts[++i] = at) {
			const length = lengths.next() - (usual ? 1 : 0);
			for (const end = at + length; at < end; at++) {
				rows.instruction[at] = i;
				rows.stall[at] = stalls.next();
				rows.samples[at] = samples.next();
				rows.notIssued[at] = samples.next();
			}
			if (!usual || length >= 0) continue;
			for (let row = usual.starts[i]; row < usual.starts[i + 1]; row++, at++) {
				rows.instruction[at] = i;
				rows.stall[at] = usual.stall[row];
				rows.samples[at] = usual.samples[row];
				rows.notIssued[at] = usual.notIssued[row];
			}
		}
		return rows;
	}

	/** @returns {Wait[][]} By kernel. */
	readWaits() {
		/** @type {Wait[][]} */
		const waits = [];
		const reader = new NumberReader(this.columns("waits"));
		for (let waiter = 0; waiter < this.count; waiter++) {
			for (let left = reader.next(); left > 0; left--) {
				(waits[this.kernel[waiter]] ??= []).push({ waiter, cause: waiter + reader.difference(), samples: reader.next(), stall: reader.next() });
			}
		}
		return waits;
	}

	/**
	 * @param {number} instruction
	 * @returns {string}
	 */
	text(instruction) {
		return decodeText(this.columns("sass").subarray(this.textStarts[instruction], this.textStarts[instruction + 1] - 1));
	}

	/**
	 * @param {number} instruction
	 * @returns {string}
	 */
	label(instruction) {
		return `${formatOffset(this.offset[instruction])} ${this.text(instruction)}`.trimEnd();
	}
}
