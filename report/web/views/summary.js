// The head of the page: what was recorded, how busy the GPUs were, the top findings and the warnings.

import { byId, factItems, limitedList, make, makeButton, plainText, titled } from "../common/dom.js";
import { formatShare, marked } from "../common/format.js";
import { isTotalEstimated } from "../model/estimate.js";
import { allFindings, placeState } from "./advice.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Page } from "../main.js" */
/** @import { Head, Verdict } from "../model/profile.js" */
/** @import { ViewState } from "../model/state.js" */

const TOP_FINDINGS = 3;
const MOST_GPUS_LISTED = 8;

/**
 * @param {Verdict["gpus"]} gpus
 * @returns {HTMLElement[]} A meter for each or, of many, for the least and the most busy.
 */
function busyMeters(gpus) {
	const byBusy = [...gpus].sort((a, b) => a.busy - b.busy);
	const shown = gpus.length > MOST_GPUS_LISTED ? [byBusy[0], byBusy[byBusy.length - 1]] : gpus;
	const meters = shown.map((gpu) => {
		const owner = gpu.rank === null ? `pid ${gpu.pid}` : `rank ${gpu.rank}`;
		const isOwnersOnly = gpus.filter((other) => other.pid === gpu.pid && other.rank === gpu.rank).length === 1;
		const label = isOwnersOnly ? owner : gpu.uuid.slice(0, 12);
		const bar = make("span", "meter");
		bar.style.setProperty("--width", `${100 * gpu.busy}%`);
		const item = make("li", "", bar, make("strong", "", marked(formatShare(gpu.busy, 1), gpu.estimated)), ` ${label}`);
		return titled(item, `${gpu.name}, ${gpu.uuid}, ${owner}`);
	});
	return shown === gpus ? meters : [...meters, make("li", "quiet", `the least and the most of ${gpus.length} GPUs`)];
}

/**
 * @param {Page} page
 * @returns {[title: string, rows: HTMLElement[]]} Where there is no advice, the heaviest kernels.
 */
function topFindings(page) {
	const { profile, whole } = page;
	/** @type {(share: string, title: string, detail: string, state: () => Partial<ViewState>) => HTMLElement} */
	const row = (share, title, detail, state) =>
		make("li", "", makeButton("finding", () => page.navigate(state()), make("span", "number", share), make("span", "", make("strong", "", title), " ", make("span", "quiet", detail))));
	const findings = allFindings(profile).slice(0, TOP_FINDINGS).map(({ kernel, advice }) => {
		const share = marked(formatShare(advice.step_gain, 1), advice.estimated);
		const where = [...new Set([advice.places[0]?.label, kernel.name])].filter(Boolean).join(" in ");
		return titled(row(share, advice.title, where, () => placeState(page, kernel, advice.places[0])), `${where}\n${advice.meaning}\n${advice.remedy}`);
	});
	if (findings.length > 0) return [`Within kernels, by the most that a fix could save of the ${profile.head.gainsOf}`, findings];
	const metric = /** @type {Metric[]} */ (["time", "samples", "launches"]).find((one) => profile.metrics.includes(one));
	if (!metric) return ["", []];
	const { values, total } = whole.sums(metric);
	const kernels = profile.kernels.filter(({ index }) => values[index] > 0).sort((a, b) => values[b.index] - values[a.index]);
	const rows = kernels.slice(0, TOP_FINDINGS).map((kernel) => {
		const share = marked(formatShare(values[kernel.index], total), isTotalEstimated(whole, kernel, metric));
		return titled(row(share, kernel.name, "", () => ({ ...page.filtersKeeping(kernel, metric), tab: "kernels", search: "", kernel: String(kernel.index) })), kernel.name);
	});
	return [`Top kernels, by share of all ${metric}`, rows];
}

/** @param {Page} page */
export function showSummary(page) {
	const { title, facts, verdict, step, findings, warnings, filters } = page.profile.head;
	document.title = title;
	titled(byId("title"), title).textContent = plainText(title);
	byId("facts").append(...factItems(filters ? [...facts, ["Filtered", filters]] : facts));
	byId("verdict").textContent = verdict.text;
	byId("verdict").className = verdict.bound ? "" : "quiet";
	if (verdict.gpus.length > 1) byId("busy").append(...busyMeters(verdict.gpus));
	byId("step").textContent = step;
	for (const finding of findings) {
		const spike = page.profile.stretches.list.find(({ id }) => id === finding.stretch);
		const link = makeButton("link text", () => (spike ? page.stretch.open(spike) : page.showSubject(finding)), finding.text);
		const advice = [finding.text, finding.remedy, finding.command].filter(Boolean).join("\n");
		const share = titled(make("strong", "number", formatShare(finding.share, 1)), "The share of the run that a fix could win");
		byId("leads").append(make("li", "", share, titled(link, advice)));
	}
	const [label, rows] = topFindings(page);
	byId("findings-title").textContent = label;
	byId("findings").append(...rows);
	/** @type {(warning: Head["warnings"][0]) => HTMLElement} */
	const notice = ({ message, remedy }) => make("p", "notice", make("strong", "", message), " ", make("span", "remedy", remedy));
	byId("warnings").append(limitedList(warnings, warnings.length > 3 ? 2 : 3, "warnings", (shown) => shown.map(notice)));
}
