// The source view: a kernel's source beside its SASS, each row tied to its counterparts.

import { byId, make, onChoice, plainText, setOptions, titled } from "../common/dom.js";
import { baseName, formatOffset, formatShare, formatValue, marked } from "../common/format.js";
import { groupBy, largestOf, lazy, nonZeroIndices, remember, sumOf } from "../common/util.js";
import { INSTRUCTION_FLAGS } from "../model/code.js";
import { isTotalEstimated } from "../model/estimate.js";
import { lineLabels } from "../model/names.js";
import { mixTotal, rankStalls, stallLabel } from "../model/stall_mix.js";
import { instructionsOf, loopLabel } from "./limits.js";
import { deviceLines, fileNotices, lackOfLines, sourceLines } from "./lines.js";
import { Listing } from "./listing.js";
import { showCodeDetail } from "./source_detail.js";
import { stallBar } from "./stalls.js";

/** @import { Page } from "../main.js" */
/** @import { Kernel, Loop } from "../model/profile.js" */
/** @import { Scope } from "../model/scope.js" */
/** @import { StallMix } from "../model/stall_mix.js" */
/** @import { ViewState } from "../model/state.js" */
/** @import { ListingContent } from "./listing.js" */

/** One kernel's code, with its samples as the filters and switches leave them. */
export class KernelCode {
	/**
	 * @param {Scope} scope
	 * @param {Kernel} kernel
	 */
	constructor(scope, kernel) {
		const { frames, code } = scope.profile;
		this.scope = scope;
		this.kernel = kernel;
		this.scale = scope.scale(kernel.index);
		this.total = scope.sampled[kernel.index] * this.scale;
		this.isScaled = this.scale !== 1 || kernel.scaled;
		this.instructions = Array.from({ length: kernel.instructions }, (_, i) => kernel.first + i);
		/** By the place of an instruction in the kernel. */
		this.samples = this.instructions.map((i) => mixTotal(scope.weights.subarray(scope.rows.starts[i], scope.rows.starts[i + 1])) * this.scale);
		const rows = scope.rowsOf(kernel.index);
		const [own, innermost] = [true, false].map((byCaller) => deviceLines(scope, scope.sums("samples"), rows, byCaller).filter((line) => line.site >= 0));
		/** With the library code and the routines that they call; the hottest first. */
		this.hotLines = own;
		/** A library's line shows its samples too, though they count for its caller. */
		this.lines = new Map([...innermost, ...own].map((line) => [line.site, line]));
		/** @type {Map<number, number[]>} For each line, the instructions that it became or that were inlined at it. */
		this.under = new Map();
		for (const i of this.instructions) {
			for (const site of new Set(scope.framesOf(i).map((frame) => frames[frame].site))) if (site >= 0) remember(this.under, site, () => []).push(i);
		}
		/** @type {Map<number, Map<number, number>>} From file and line number to the line's frame. */
		this.files = new Map();
		for (const site of this.under.keys()) remember(this.files, frames[site].file, () => new Map()).set(frames[site].line, site);
		/** @type {number[]} The rows of the SASS listing: instructions, and their complement for a heading before one. */
		this.listing = this.instructions.flatMap((i) => (i === kernel.first || this.holderOf(i) !== this.holderOf(i - 1) || code.flags[i] & INSTRUCTION_FLAGS.startsSection ? [~i, i] : [i]));
		/** With their samples. */
		this.hotLoops = lazy(() =>
			(kernel.loops ?? [])
				.map((loop) => ({ loop, instructions: instructionsOf(kernel, loop) }))
				.map((one) => ({ ...one, ...this.sum(one.instructions) }))
				.filter(({ value }) => value > 0),
		);
	}

	/**
	 * @param {number} instruction
	 * @returns {Loop[]} The outermost first.
	 */
	loopsAround(instruction) {
		const place = instruction - this.kernel.first;
		return (this.kernel.loops ?? []).filter(({ runs }) => runs.some(([first, count]) => place >= first && place < first + count));
	}

	/**
	 * @param {number} instruction
	 * @returns {HTMLElement[]} A bar for each loop around it. They join those of the next rows.
	 */
	loopBars(instruction) {
		const place = instruction - this.kernel.first;
		const bars = this.loopsAround(instruction).map((loop) => {
			const [first, count] = loop.runs[loop.runs.length - 1];
			const ends = `${place === loop.runs[0][0] ? " begins" : ""}${place === first + count - 1 ? " ends" : ""}`;
			return titled(make("span", `loop-bar${ends}`), `Loop ${loopLabel(loop)}`);
		});
		return bars.length > 0 ? [make("span", "loop-bars", ...bars)] : [];
	}

	/**
	 * @param {number} instruction
	 * @returns {number} The function that it is compiled into.
	 */
	holderOf(instruction) {
		const { frames, code } = this.scope.profile;
		const path = code.paths[code.path[instruction]].frames;
		return frames[path.findLast((frame) => !frames[frame].inlined) ?? path[0]].function;
	}

	/**
	 * @param {number} instruction
	 * @returns {number}
	 */
	samplesOf(instruction) {
		return this.samples[instruction - this.kernel.first];
	}

	/**
	 * @param {number[]} instructions
	 * @returns {{value: number, mix: StallMix, estimated: boolean}}
	 */
	sum(instructions) {
		const { scope } = this;
		const mix = scope.mixOf(0, 0, 0);
		for (const i of instructions) scope.mixOf(i, i + 1, this.scale, mix);
		const rows = scope.isCoarse ? instructions.flatMap((i) => [...nonZeroIndices(scope.weights, scope.rows.starts[i], scope.rows.starts[i + 1])]) : [];
		const estimated = this.isScaled || instructions.some((i) => scope.isEstimated(i) && this.samplesOf(i) > 0) || scope.borrowsProportions(rows);
		return { value: mixTotal(mix), mix, estimated };
	}

	/**
	 * @param {number} site
	 * @returns {{value: number, mix: StallMix, estimated: boolean}} With all that the line calls.
	 */
	sumUnder(site) {
		const { scope, kernel } = this;
		const under = this.under.get(site) ?? [];
		const sum = this.sum(under.filter((i) => !scope.routineOf(i)));
		for (const { first, end, calls, shared } of kernel.routines ?? []) {
			const part = sumOf(calls, (call) => (under.includes(kernel.first + call.instruction) ? call.weight : 0)) / sumOf(calls, (call) => call.weight);
			if (part === 0) continue;
			scope.mixOf(kernel.first + first, kernel.first + end, this.scale * part, sum.mix);
			sum.estimated ||= shared || this.sum(this.instructions.slice(first, end)).estimated;
		}
		return { ...sum, value: mixTotal(sum.mix) };
	}

	/**
	 * @param {number[]} instructions
	 * @returns {number | undefined}
	 */
	hottestOf(instructions) {
		return largestOf(instructions, (i) => this.samplesOf(i)) ?? instructions[0];
	}

	/**
	 * @param {number} instruction
	 * @returns {boolean} Whether it counts for one.
	 */
	hasLine(instruction) {
		const call = this.scope.routineOf(instruction)?.calls[0];
		return this.scope.ownSiteOf(call ? this.kernel.first + call.instruction : instruction) >= 0;
	}

	/** @returns {{site: number, instruction: number}[]} The hottest first: lines, and instructions that have none. */
	ranking() {
		const loose = this.instructions.filter((i) => this.samplesOf(i) > 0 && !this.hasLine(i));
		const all = [...this.hotLines.map(({ site, value }) => ({ site, instruction: -1, value })), ...loose.map((i) => ({ site: -1, instruction: i, value: this.samplesOf(i) }))];
		return all.sort((a, b) => b.value - a.value);
	}
}

export class SourceView {
	/** @param {Page} page */
	constructor(page) {
		this.page = page;
		this.source = new Listing("source-lines");
		this.sass = new Listing("sass-lines");
		/** @type {KernelCode | null} */
		this.code = null;
		/** The chosen line's frame and the chosen instruction; either may be -1. */
		this.site = this.instruction = -1;
		/** @type {{file: number, line: number} | null} A line without code, to which the user has moved. */
		this.idleLine = null;
		/** @type {number[]} For each row of the source listing, its line's frame or -1. */
		this.rowSites = [];
		onChoice("source-kernel", (kernel) => page.navigate({ kernel, line: "", instruction: "" }));
		onChoice("source-file", (line) => this.goTo({ line, instruction: "" }, false));
		byId("next-hot").addEventListener("click", () => this.nextHottest(1));
	}

	/**
	 * @param {Partial<ViewState>} changes
	 * @param {boolean} replace
	 */
	goTo(changes, replace) {
		this.page.navigate(changes, { replace });
		// A line without code is not in the URL, so leaving it may change nothing there.
		if (this.idleLine) this.show();
	}

	/** @param {number} step 1 for the next hottest, -1 for the one before. */
	nextHottest(step) {
		const ranking = this.code?.ranking() ?? [];
		if (ranking.length === 0) return;
		const at = ranking.findIndex(({ site, instruction }) => (site >= 0 ? site === this.site : instruction === this.instruction));
		const { site, instruction } = ranking[at < 0 ? 0 : (at + step + ranking.length) % ranking.length];
		this.goTo({ line: site < 0 ? "" : String(site), instruction: instruction < 0 ? "" : String(instruction) }, true);
	}

	/**
	 * @param {KernelCode} code
	 * @param {ViewState} state What it names may be another kernel's, or folded away.
	 */
	choose(code, state) {
		const instruction = state.instruction ? Number(state.instruction) : -1;
		this.instruction = code.samplesOf(instruction) === undefined ? -1 : instruction;
		this.site = state.line && code.under.has(Number(state.line)) ? Number(state.line) : -1;
		if (this.site >= 0) return;
		if (this.instruction >= 0) this.site = code.scope.siteOf(this.instruction);
		else ({ site: this.site, instruction: this.instruction } = code.ranking()[0] ?? { site: -1, instruction: -1 });
	}

	show() {
		const { scope, profile, state } = this.page;
		const { values, total } = scope.sums("samples");
		// A chosen kernel stays chosen where a filter leaves it no samples: another's code would pass for its own.
		const isChosen = (/** @type {Kernel} */ { index, instructions }) => String(index) === state.kernel && instructions > 0;
		const kernels = profile.kernels.filter((one) => values[one.index] > 0 || isChosen(one)).sort((a, b) => values[b.index] - values[a.index]);
		const kernel = kernels.find(isChosen) ?? kernels[0];
		const hasCode = values[kernel?.index] > 0;
		byId("code").hidden = !hasCode;
		byId("no-code").hidden = hasCode;
		byId("no-code").textContent = plainText(`The filters and switches leave no samples${kernel ? ` of ${kernel.name}` : ""}, so there is no code to show.`);
		if (!kernel) return;
		if (this.code?.scope !== scope || this.code.kernel !== kernel) {
			this.code = new KernelCode(scope, kernel);
			/** @type {(one: Kernel) => string} */
			const label = (one) => `${marked(formatShare(values[one.index], total), isTotalEstimated(scope, one, "samples"))}  ${one.name}`;
			setOptions("source-kernel", kernels.map((one) => [String(one.index), label(one)]), String(kernel.index));
			titled(byId("source-kernel"), kernel.full);
		}
		if (!hasCode) return;
		this.choose(this.code, state);
		this.idleLine = null;
		this.showSource(this.code);
		this.showSass(this.code);
		showCodeDetail(this.page, this.code, this.site, this.instruction);
	}

	/**
	 * @param {KernelCode} code
	 * @param {{value: number, mix: StallMix, estimated: boolean} | undefined} sum
	 * @param {number} most The value that fills a bar.
	 * @returns {HTMLElement[]}
	 */
	gutter(code, sum, most) {
		if (!sum?.value) return [make("span"), make("span")];
		const share = make("span", "number count", marked(formatShare(sum.value, code.total), sum.estimated));
		return [titled(share, marked(formatValue(sum.value, "samples"), sum.estimated)), stallBar(this.page.profile, sum.mix, sum.estimated, most)];
	}

	/**
	 * @param {KernelCode} code
	 * @param {number} chosen A file.
	 */
	showFiles(code, chosen) {
		const { frames, head } = this.page.profile;
		const [own, all] = [code.hotLines, [...code.lines.values()].sort((a, b) => b.value - a.value)].map((lines) => groupBy(lines, (line) => frames[line.site].file));
		const files = [...code.files].map(([file, sites]) => {
			const lines = own.get(file) ?? all.get(file) ?? [];
			const site = lines[0]?.site ?? largestOf(sites.values(), (one) => code.sumUnder(one).value) ?? [...sites.values()][0];
			return { file, site, isCalled: lines.length > 0 && !own.has(file), value: sumOf(lines, (line) => line.value), estimated: lines.some((line) => line.estimated) };
		});
		files.sort((a, b) => Number(a.isCalled) - Number(b.isCalled) || b.value - a.value);
		const options = files.map(({ file, site, isCalled, value, estimated }) => {
			const { path } = head.files[file];
			return /** @type {[string, string]} */ ([String(site), `${isCalled ? "↳ " : ""}${marked(formatShare(value, code.total), estimated)}  ${baseName(path)}  (${path})`]);
		});
		setOptions("source-file", options, String(files.find(({ file }) => file === chosen)?.site));
	}

	/** @param {KernelCode} code */
	showSource(code) {
		const { profile } = this.page;
		const { frames, head } = profile;
		const file = this.idleLine?.file ?? frames[this.site]?.file ?? frames[code.hotLines[0]?.site]?.file ?? [...code.files.keys()][0];
		byId("source-pane").hidden = file === undefined;
		byId("sass-notice").hidden = file !== undefined;
		byId("sass-notice").textContent = lackOfLines(profile, code.kernel.first, "this kernel");
		if (file === undefined) return;
		this.showFiles(code, file);
		byId("source-notices").replaceChildren(...fileNotices(head.files[file]));
		const sites = code.files.get(file) ?? new Map();
		const texts = sourceLines(head.files[file]);
		const beyond = [...sites.keys()].filter((line) => line > texts.length).sort((a, b) => a - b);
		const numbers = [...texts.map((_, i) => i + 1), ...beyond];
		this.rowSites = numbers.map((line) => sites.get(line) ?? -1);
		const most = code.hotLines[0]?.value ?? 1;
		const callers = new Set(this.instruction < 0 ? [] : code.scope.framesOf(this.instruction).map((frame) => frames[frame].site));
		const current = this.idleLine ? numbers.indexOf(this.idleLine.line) : this.site < 0 ? -1 : this.rowSites.indexOf(this.site);
		/** @type {(index: number) => HTMLElement} */
		const row = (index) => {
			const site = this.rowSites[index];
			const own = code.lines.get(site);
			const whole = code.sumUnder(site);
			const inlined = whole.value - (own?.value ?? 0);
			const calls = make("span", "calls quiet", inlined > 1e-9 * whole.value && `↳ ${marked(formatShare(inlined, code.total), whole.estimated)}`);
			const cells = [...this.gutter(code, own, most), titled(calls, "In what is inlined or called at this line")];
			cells.push(make("span", "number line-number", String(numbers[index])), make("code", "", texts[numbers[index] - 1] ?? ""));
			return make("div", `code-row${site < 0 ? " no-code" : callers.has(site) ? " linked" : ""}`, ...cells);
		};
		/** @type {ListingContent["choose"]} */
		const choose = (index, replace) => {
			if (this.rowSites[index] >= 0) return this.goTo({ line: String(this.rowSites[index]), instruction: "" }, replace);
			this.idleLine = { file, line: numbers[index] };
			return this.showSource(code);
		};
		/** @type {ListingContent["hover"]} */
		const hover = (index) => {
			const linked = new Set(code.under.get(this.rowSites[index]));
			this.sass.hint((at) => linked.has(code.listing[at]));
		};
		const heats = this.rowSites.map((site) => (code.lines.get(site)?.value ?? 0) / most);
		this.source.show({ identity: file, heats, row, current, choose, hover }, current);
	}

	/** @param {KernelCode} code */
	showSass(code) {
		const { profile } = this.page;
		const { scope, listing } = code;
		const linked = code.under.get(this.site) ?? [];
		const isLinked = new Set(linked);
		const most = code.samplesOf(code.hottestOf(code.instructions) ?? -1) || 1;
		/** @type {(index: number) => HTMLElement} */
		const row = (index) => {
			const i = listing[index];
			if (i < 0) {
				const { name, full } = profile.functions[code.holderOf(~i)];
				return titled(make("div", "code-row function-row", name), full);
			}
			const site = scope.siteOf(i);
			const { offset } = profile.code;
			const isAfterGap = listing[index - 1] >= 0 && offset[i] - offset[i - 1] > 16;
			const text = profile.code.text(i);
			const mix = code.sum([i]);
			const cells = [...this.gutter(code, mix, most), make("span", "number line-number", formatOffset(offset[i])), ...code.loopBars(i), make("code", "", text)];
			if (!text && mix.value > 0) cells.push(make("span", "quiet", stallLabel(profile, rankStalls(mix.mix)[0])));
			if (site >= 0) cells.push(titled(make("span", "inlined quiet", make("bdi", "", lineLabels(profile, site).name)), lineLabels(profile, site).full));
			return make("div", `code-row${isLinked.has(i) ? " linked" : ""}${isAfterGap ? " after-gap" : ""}`, ...cells);
		};
		/** @type {ListingContent["choose"]} */
		const choose = (index, replace) => {
			// The arrow keys pass over a heading.
			const isUpwards = listing[index] < 0 && ~listing[index] === this.instruction && index > 0;
			this.goTo({ line: "", instruction: String(listing[index] >= 0 ? listing[index] : listing[isUpwards ? index - 1 : index + 1]) }, replace);
		};
		/** @type {ListingContent["hover"]} */
		const hover = (index) => {
			const sites = listing[index] >= 0 ? scope.framesOf(listing[index]).map((frame) => profile.frames[frame].site) : [];
			this.source.hint((at) => this.rowSites[at] >= 0 && sites.includes(this.rowSites[at]));
		};
		const current = this.instruction < 0 ? -1 : listing.indexOf(this.instruction);
		const heats = listing.map((i) => (i < 0 ? 0 : code.samplesOf(i) / most));
		this.sass.show({ identity: code.kernel, heats, row, current, choose, hover }, current >= 0 ? current : listing.indexOf(code.hottestOf(linked) ?? NaN));
	}
}
