// What stands under the source view: the chosen line or instruction, what it waits for, and who calls it.

import { byId, heading, limitedList, make, makeButton, refill, titled } from "../common/dom.js";
import { formatCount, formatShare, formatValue, marked } from "../common/format.js";
import { groupBy, sumOf } from "../common/util.js";
import { INSTRUCTION_FLAGS } from "../model/code.js";
import { frameLabel, lineLabels } from "../model/names.js";
import { adviceSection } from "./advice.js";
import { loopSection } from "./limits.js";
import { callerSection, sourceText } from "./lines.js";
import { stallTable } from "./stalls.js";

/** @import { Page } from "../main.js" */
/** @import { KernelCode } from "./source.js" */

/**
 * @param {Page} page
 * @param {KernelCode} code
 * @param {number[]} instructions
 * @param {boolean} asCause
 * @returns {HTMLElement[]} What they hold up, or else what they wait for.
 */
function waitSection({ profile, state, navigate }, code, instructions, asCause) {
	const own = new Set(instructions);
	const waits = (profile.code.waits()[code.kernel.index] ?? []).filter((wait) => own.has(asCause ? wait.cause : wait.waiter) && code.scope.samplesOfWait(wait) > 0);
	const others = [...groupBy(waits, (wait) => (asCause ? wait.waiter : wait.cause))].map(([other, group]) => ({
		other,
		samples: sumOf(group, (wait) => code.scope.samplesOfWait(wait)) * code.scale,
		estimated: code.isScaled || code.scope.isCoarse || group.some(({ cause }) => profile.code.flags[cause] & (INSTRUCTION_FLAGS.estimated | INSTRUCTION_FLAGS.blameEstimated)),
	}));
	if (others.length === 0) return [];
	/** @type {(link: (typeof others)[0]) => HTMLElement} */
	const row = ({ other, samples, estimated }) => {
		const site = code.scope.siteOf(other);
		const text = make("span", "text wraps", titled(make("code", "", profile.code.label(other)), profile.code.label(other)));
		if (site >= 0) text.append(titled(make("span", "quiet", ` at ${lineLabels(profile, site).name}`), lineLabels(profile, site).full));
		return makeButton("child-row wait-row", () => navigate({ line: "", instruction: String(other) }), make("span", "number", marked(formatCount(samples), estimated)), text);
	};
	others.sort((a, b) => b.samples - a.samples);
	return [heading(asCause ? "Holds up" : "Waits for", state.notIssued ? "In all samples." : ""), limitedList(others, 3, "instructions", (shown) => shown.map(row))];
}

/**
 * @param {Page} page
 * @param {KernelCode} code
 * @param {number} site
 * @param {number[]} instructions
 * @returns {HTMLElement[]} The chains of calls through which the kernel reaches the line.
 */
function inlineSection({ profile, navigate }, code, site, instructions) {
	/** @type {(instruction: number) => number[]} */
	const callersOfLine = (instruction) => {
		const frames = code.scope.framesOf(instruction);
		return frames.slice(0, frames.findLastIndex((frame) => profile.frames[frame].site === site)).reverse();
	};
	const chains = [...groupBy(instructions, (i) => callersOfLine(i).join()).values()]
		.map((group) => ({ frames: callersOfLine(group[0]), ...code.sum(group) }))
		.filter((chain) => chain.frames.length > 0)
		.sort((a, b) => b.value - a.value);
	if (chains.length === 0) return [];
	/** @type {(frame: number) => HTMLElement} */
	const step = (frame) => {
		const { site: line } = profile.frames[frame];
		const label = frameLabel(profile, frame);
		const name = line < 0 ? label : makeButton("link", () => navigate({ line: String(line), instruction: "" }), label);
		const text = sourceText(profile, frame);
		return titled(make("p", "text wraps", name, " ", titled(make("code", "quiet", text), text)), line < 0 ? label : lineLabels(profile, frame).full);
	};
	/** @type {(chain: (typeof chains)[0]) => HTMLElement} */
	const row = ({ frames, value, estimated }) => make("div", "chain", make("span", "number", marked(formatShare(value, code.total), estimated)), make("div", "", ...frames.map(step)));
	return [heading("Inlined or called at"), limitedList(chains, 3, "call sites", (shown) => shown.map(row))];
}

/**
 * @param {Page} page
 * @param {KernelCode} code
 * @param {number} site -1 for an instruction without a line.
 * @param {number} instruction -1 where a line is chosen.
 */
export function showCodeDetail(page, code, site, instruction) {
	const { profile } = page;
	const instructions = instruction >= 0 ? [instruction] : (code.under.get(site) ?? []);
	const { value, mix, estimated } = instruction >= 0 ? code.sum(instructions) : code.sumUnder(site);
	const name = instruction >= 0 ? profile.code.label(instruction) : site >= 0 ? lineLabels(profile, site).name : "";
	const calls = instruction < 0 && value > sumOf(instructions, (i) => (code.scope.siteOf(i) === site ? code.samplesOf(i) : 0)) * (1 + 1e-9) ? ", with what it calls" : "";
	const amount = `${marked(formatValue(value, "samples"), estimated)}, ${marked(formatShare(value, code.total), estimated)} of the kernel${calls}`;
	const columns = [
		[heading(name, amount), ...(value > 0 ? [stallTable(profile, mix, estimated)] : [])],
		[...inlineSection(page, code, site, instructions), ...callerSection(page, code.kernel, 1), ...loopSection(page, code, code.hottestOf(instructions) ?? -1)],
		[...[page.state.caused, !page.state.caused].flatMap((asCause) => waitSection(page, code, instructions, asCause)), ...adviceSection(page, code.kernel)],
	];
	refill(byId("code-detail"), columns.map((content) => make("div", "", ...content)));
}
