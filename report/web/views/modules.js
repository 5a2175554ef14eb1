// The table of modules: a tree with forward, backward and total, whose rows lead to the flame graph.

import { byId, make, makeButton, refill, titled } from "../common/dom.js";
import { counted, formatCount, formatNumber, formatShare, marked } from "../common/format.js";
import { largestOf, nonZeroIndices } from "../common/util.js";
import { ModuleTree, isFrameOf, lineageOf } from "../model/modules.js";
import { KEY, keyIndex, keyType, makeKey } from "../model/names.js";
import { addressOf } from "../model/tree.js";

/** @import { Page } from "../main.js" */
/** @import { Amount } from "../model/estimate.js" */
/** @import { Module, ModuleRow } from "../model/modules.js" */
/** @import { FlameNode } from "../model/tree.js" */

/** @typedef {{row: ModuleRow, isOpen: boolean}} ListedRow */
/** @typedef {[title: string, meaning: string, amountOf: (row: ModuleRow) => Amount]} ModuleColumn */

/** @type {ModuleColumn[]} */
const COLUMNS = [
	["Total", "With the modules below it.", (row) => row.total.all],
	["Forward", "All that is no part of backward.", (row) => row.total.forward],
	["Backward", "Charged to the module whose forward call made the autograd node.", (row) => row.total.backward],
	["Recomputed", "The part of backward that ran forward code again, for a checkpoint.", (row) => row.total.recomputed],
	["Self", "Without the modules below it.", (row) => row.own],
];

/** @type {(row: ModuleRow, test: (one: ModuleRow) => boolean) => boolean} */
const hasBelow = (row, test) => row.children.some((child) => test(child) || hasBelow(child, test));

export class ModuleTable {
	/** @param {Page} page */
	constructor(page) {
		this.page = page;
		this.tree = new ModuleTree(page.profile);
		this.element = byId("modules");
		/** @type {Map<Module, boolean>} Those that the user has opened or closed. */
		this.toggled = new Map();
		this.limit = 200;
		/** The chosen one that was last brought into view. */
		this.revealed = "";
	}

	/** @type {(row: ModuleRow) => boolean} */
	isChosen = ({ module }) => {
		const chosen = this.tree.modules[parseInt(this.page.state.module)];
		return module === chosen || module === chosen?.merged;
	};

	/**
	 * At first, of layers that repeat, only the largest and the slow ones are open.
	 * @param {ModuleRow[]} rows
	 * @param {string} query
	 * @returns {ListedRow[]}
	 */
	list(rows, query) {
		/** @type {(row: ModuleRow) => boolean} */
		const matches = ({ module }) => `${module.name} (${module.className})`.toLowerCase().includes(query);
		const kinds = new Set();
		return rows.flatMap((row) => {
			const kind = row.module.merged ?? row.module;
			const isFirst = !kinds.has(kind);
			kinds.add(kind);
			const leadsOn = hasBelow(row, query ? matches : (one) => one.timesSiblings > 0 || this.isChosen(one));
			if (query && !leadsOn && !matches(row)) return [];
			const isOpen = this.toggled.get(row.module) ?? (leadsOn || (!query && isFirst));
			return [{ row, isOpen }, ...(isOpen ? this.list(row.children, leadsOn ? query : "") : [])];
		});
	}

	/** @param {Module} module One of the full tree. Zooms to its frame above its heaviest stack. */
	showInGraph(module) {
		const { tree, profile, navigate } = this.page;
		const isInside = this.tree.modules.map((one) => lineageOf(one).includes(module));
		const shares = nonZeroIndices(tree.values).filter((share) => isInside[this.tree.moduleOf(share).index]);
		const share = largestOf(shares, (one) => tree.values[one]) ?? 0;
		const { starts, frames } = profile.stacks;
		const stack = profile.shares.stack[share];
		const functions = Array.from(frames.subarray(starts[stack], starts[stack + 1]), (frame) => profile.frames[frame].function);
		// A container has no frame, so that of the module above it stands in.
		const [found] = module.isRest ? [] : lineageOf(module).flatMap((one) => functions.filter((index) => isFrameOf(profile.functions[index], one)));
		const node = (found === undefined ? tree.locateKernel(profile.shares.kernel[share], [share]) : tree.locate(share, makeKey(KEY.function, found))) ?? tree.root;
		navigate({ tab: "graph", module: String(module.index), frame: addressOf(node), zoom: addressOf(found === undefined ? (node.parent ?? node) : node) });
	}

	/**
	 * @param {FlameNode} node
	 * @returns {HTMLElement[]} For the panel: the way to its row, if it is a module's frame.
	 */
	linkFrom({ key }) {
		const { profile, navigate } = this.page;
		const frame = keyType(key) === KEY.function ? profile.functions[keyIndex(key)] : null;
		/** @type {(root: Module) => boolean} */
		const isItsModel = ({ name, className }) => [name, `${name} (${className})`].includes(frame?.module ?? "");
		const module = frame?.kind === "module" && this.tree.modules.find((one) => isFrameOf(frame, one) && lineageOf(one).slice(-1).every(isItsModel));
		if (!module) return [];
		return [make("p", "note", makeButton("link", () => navigate({ tab: "modules", module: String(module.index), search: "" }), "Show among the modules"))];
	}

	/**
	 * @param {ListedRow} listed
	 * @returns {HTMLElement}
	 */
	nameCell({ row, isOpen }) {
		const { module, largest, count, children } = row;
		const opener = makeButton("opener", () => {
			this.toggled.set(module, !isOpen);
			this.show();
		});
		opener.id = `module-${module.index}`;
		opener.disabled = children.length === 0;
		opener.setAttribute("aria-label", `What ${module.name} holds`);
		opener.setAttribute("aria-expanded", String(isOpen));
		const link = titled(makeButton("link", () => this.showInGraph(largest.module), module.name), `Show ${largest.module.name} in the flame graph`);
		const kind = `${module.name.startsWith(module.className) ? "" : module.className}${count > 1 ? ` ×${count}` : ""}`;
		const slow = `${largest === row ? "" : `${largest.module.name}: `}${largest.timesSiblings.toFixed(1)} times its siblings`;
		const line = make("div", "", opener, link, make("span", "quiet", kind), largest.timesSiblings > 0 && make("span", "slow", slow));
		line.style.paddingLeft = `${lineageOf(module.parent).length * 14}px`;
		return make("td", "", line);
	}

	/**
	 * @param {Amount} amount
	 * @returns {HTMLElement}
	 */
	amountCell({ value, estimated }) {
		const { scope, state } = this.page;
		const { total } = scope.sums(state.metric);
		if (!value) return make("td", "number quiet", "0", " ", make("span", "percent"));
		const cell = make("td", "number", marked(formatNumber(value, state.metric), estimated), " ", make("span", "percent", marked(formatShare(value, total), estimated)));
		cell.style.setProperty("--width", `${(100 * value) / total}%`);
		return cell;
	}

	show() {
		const { scope, state } = this.page;
		const reveals = state.module !== this.revealed;
		this.revealed = state.module;
		if (reveals) for (const above of lineageOf(this.tree.modules[parseInt(state.module)]?.parent ?? null)) for (const one of [above, above.merged ?? above]) this.toggled.delete(one);
		const top = this.tree.sum(scope, state.metric)[state.mergeLayers ? "merged" : "apart"];
		const query = state.search.trim().toLowerCase();
		const listed = this.list(top, query);
		byId("matched").textContent = query ? counted(listed.length, "row") : "";
		if (listed.length === 0) {
			refill(this.element, [make("p", "notice", "The filters and the search leave no module.")]);
			return;
		}
		const columns = COLUMNS.filter(([title, , amountOf]) => title !== "Recomputed" || top.some((row) => amountOf(row).value > 0));
		const head = make("tr", "", make("th", "", "Module"), ...columns.map(([title, meaning]) => titled(make("th", "number", title), meaning)));
		const shown = listed.filter(({ row }, place) => place < this.limit || this.isChosen(row));
		const rows = shown.map((one) => make("tr", this.isChosen(one.row) ? "module-row chosen" : "module-row", this.nameCell(one), ...columns.map(([, , amountOf]) => this.amountCell(amountOf(one.row)))));
		const more = makeButton("more", () => this.showMore(), `Show more modules (${formatCount(listed.length - shown.length)} left)`);
		more.id = "more-modules";
		more.hidden = shown.length === listed.length;
		refill(this.element, [make("table", "", make("thead", "", head), make("tbody", "", ...rows)), more]);
		if (reveals) this.element.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
	}

	showMore() {
		this.limit *= 4;
		this.show();
	}
}
