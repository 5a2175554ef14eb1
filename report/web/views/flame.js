// Draws the flame graph, and handles the pointer and the keys in it. Frames that are wide enough for
// a name are buttons. The many narrow ones are one SVG path for each colour.

import { byId, make, placeTooltip, plainText } from "../common/dom.js";
import { TRACED_METRICS, counted, fitName, formatShare, marked } from "../common/format.js";
import { certaintyOf, formatAmount } from "../model/estimate.js";
import { KEY, keyIndex, keyType, kindLabel, kindOf, namesOf } from "../model/names.js";
import { rankStalls, stallLabel, stallMix } from "../model/stall_mix.js";
import { isSameNode, pathTo } from "../model/tree.js";

/** @import { FrameSearch } from "../model/search.js" */
/** @import { FlameNode, FlameTree } from "../model/tree.js" */

const ROW_HEIGHT = 22;
const MIN_FRAME_WIDTH = 2;
const MIN_LABEL_WIDTH = 28;
// Generous guesses: measuring each label would force a layout.
const SHARE_WIDTH = 64;
const CHARACTER_WIDTH = 7.5;
const REST_HEIGHT = 6;
const SVG = "http://www.w3.org/2000/svg";

/**
 * @typedef {object} GraphView
 * @property {FlameTree} tree
 * @property {FlameNode} zoomed
 * @property {FlameNode} selected
 * @property {FrameSearch | null} search
 * @property {boolean} byStall Whether colours tell the main stall, and not the layer.
 */

/**
 * @typedef {object} DrawnFrame
 * @property {FlameNode} node
 * @property {number} left In pixels, as is the width.
 * @property {number} width
 * @property {number} rest How many of the node's children it stands for, as they are too narrow to draw; or 0 for the node itself.
 * @property {HTMLElement | null} element
 */

export class FlameGraph {
	/**
	 * @param {(node: FlameNode) => void} onSelect
	 * @param {(node: FlameNode, count: number) => void} onStrip Gets the parent of the narrow frames, which are its last.
	 */
	constructor(onSelect, onStrip) {
		this.element = byId("flame");
		this.tooltip = byId("tooltip");
		this.width = 0;
		/** @type {GraphView | null} */
		this.view = null;
		/** @type {DrawnFrame[][]} Each from left to right. */
		this.rows = [];
		/** @type {Map<EventTarget | null, DrawnFrame>} */
		this.buttons = new Map();

		this.element.addEventListener("click", (event) => {
			const frame = this.frameOf(event);
			if (frame?.rest) onStrip(frame.node, frame.rest);
			else if (frame) onSelect(frame.node);
		});
		this.element.addEventListener("keydown", (event) => this.moveFocus(event));
		this.element.addEventListener("mousemove", (event) => this.showTooltip(this.frameOf(event), event.clientX, event.clientY));
		for (const type of ["mouseleave", "focusout"]) this.element.addEventListener(type, () => (this.tooltip.hidden = true));
		new ResizeObserver(() => {
			if (this.view && ![0, this.width].includes(this.element.clientWidth)) this.draw(this.view);
		}).observe(byId("scroller"));
	}

	/**
	 * @param {MouseEvent} event
	 * @returns {DrawnFrame | undefined}
	 */
	frameOf(event) {
		const { left, top } = this.element.getBoundingClientRect();
		const x = event.clientX - left;
		const row = this.rows[Math.floor((event.clientY - top) / ROW_HEIGHT)];
		return this.buttons.get(event.target) ?? row?.find((frame) => x >= frame.left && x < frame.left + frame.width);
	}

	/** @param {GraphView} view */
	draw(view) {
		const hadFocus = this.element.contains(document.activeElement);
		this.view = view;
		this.width = this.element.clientWidth;
		this.tooltip.hidden = true;
		this.buttons.clear();
		this.rows = view.tree.root.value > 0 ? this.layOut(view) : [];
		if (this.rows.length === 0) {
			const { scope, metric } = view.tree;
			const cause = scope.untimed.includes(true) && TRACED_METRICS.includes(metric) ? "This stretch is untimed, so it holds" : "The filters and switches leave";
			this.element.replaceChildren(make("p", "notice", `${cause} nothing of the metric ${metric}.`));
			return;
		}
		const frames = this.rows.flat();
		const selected = frames.find((frame) => !frame.rest && isSameNode(frame.node, view.selected));
		const content = document.createDocumentFragment();
		content.append(this.narrowFrames(view, frames));
		for (const frame of frames) if (frame === selected || (!frame.rest && frame.width >= MIN_LABEL_WIDTH)) content.append(this.button(view, frame));
		selected?.element?.setAttribute("aria-current", "true");
		this.element.replaceChildren(content);
		this.element.style.height = `${this.rows.length * ROW_HEIGHT}px`;

		// One tab stop, or the panel would be hundreds of presses away.
		const element = this.button(view, selected ?? this.rows[view.zoomed.depth][0]);
		element.tabIndex = 0;
		if (hadFocus) element.focus({ preventScroll: true });
	}

	/**
	 * @param {GraphView} view
	 * @returns {DrawnFrame[][]}
	 */
	layOut({ tree, zoomed }) {
		const pixels = this.width / zoomed.value;
		/** @type {DrawnFrame[][]} */
		const rows = pathTo(zoomed).map((node) => [{ node, left: 0, width: this.width, rest: 0, element: null }]);
		for (;;) {
			const row = [];
			for (const parent of rows[rows.length - 1]) {
				const branches = parent.rest ? [] : tree.branchesOf(parent.node);
				let { left } = parent;
				let drawn = 0;
				for (; drawn < branches.length; drawn++) {
					const width = tree.valueOf(parent.node, branches[drawn]) * pixels;
					if (width < MIN_FRAME_WIDTH) break;
					row.push({ node: tree.child(parent.node, branches[drawn]), left, width, rest: 0, element: null });
					left += width;
				}
				let width = 0;
				for (let i = drawn; i < branches.length; i++) width += tree.valueOf(parent.node, branches[i]) * pixels;
				if (width > 0) row.push({ node: parent.node, left, width, rest: branches.length - drawn, element: null });
			}
			if (row.length === 0) return rows;
			rows.push(row);
		}
	}

	/**
	 * @param {GraphView} view
	 * @param {FlameNode} node
	 * @returns {string} The name of a colour in the style sheet.
	 */
	colorName({ tree, byStall }, node) {
		const kind = kindOf(tree.profile, node.key);
		if (!byStall) return kind;
		if (!["kernel", "device", "line", "instruction", "stall"].includes(kind)) return "root";
		const { scope } = tree;
		const code = tree.codeBranch(node);
		const branch = code ?? node.inner ?? node.outer;
		branch.mainStall ??= rankStalls(code ? stallMix(scope, scope.sums("samples"), tree.rowsOf(node)) : scope.mixes[node.kernel])[0] ?? -1;
		return tree.profile.stallColors[branch.mainStall] ?? "root";
	}

	/**
	 * @param {GraphView} view
	 * @param {DrawnFrame} frame
	 * @returns {boolean} Whether it stands for narrow frames, with a match in or under them.
	 */
	hidesMatch({ tree, search }, { node, rest }) {
		if (!search || !rest) return false;
		return tree.branchesOf(node).slice(-rest).some((branch) => search.matchesWithin(node, branch));
	}

	/**
	 * @param {GraphView} view
	 * @param {DrawnFrame[]} frames
	 * @returns {Element}
	 */
	narrowFrames(view, frames) {
		/** @type {Map<string, string>} By colour. */
		const outlines = new Map();
		for (const frame of frames) {
			const { node, rest, width } = frame;
			if (!rest && width >= MIN_LABEL_WIDTH) continue;
			const isMatch = rest ? this.hidesMatch(view, frame) : view.search?.matchesNode(node);
			if (width < MIN_FRAME_WIDTH && !isMatch) continue;
			const color = isMatch ? "match" : rest ? "rest" : this.colorName(view, node);
			const left = Math.round(frame.left);
			const right = Math.max(left + 1, Math.round(frame.left + width) - 1);
			const top = (node.depth + (rest ? 1 : 0)) * ROW_HEIGHT;
			outlines.set(color, `${outlines.get(color) ?? ""}M${left} ${top}H${right}v${rest ? REST_HEIGHT : ROW_HEIGHT - 1}H${left}z`);
		}
		const picture = document.createElementNS(SVG, "svg");
		for (const [color, outline] of outlines) {
			const path = document.createElementNS(SVG, "path");
			path.setAttribute("d", outline);
			path.style.fill = `var(--${color})`;
			if (view.search && color !== "match") path.style.fillOpacity = "0.4";
			picture.append(path);
		}
		return picture;
	}

	/**
	 * @param {GraphView} view
	 * @param {DrawnFrame} frame
	 * @returns {HTMLElement}
	 */
	button(view, frame) {
		if (frame.element) return frame.element;
		const { tree, search } = view;
		const { node, left, width } = frame;
		const { name } = namesOf(tree.profile, node.key);
		const isMatch = search?.matchesNode(node);
		const element = make("button", `frame ${kindOf(tree.profile, node.key)}`);
		if (search) element.classList.add(isMatch ? "match" : "no-match");
		if (node.depth < view.zoomed.depth) element.classList.add("ancestor");
		element.tabIndex = -1;
		element.style.cssText = `left:${Math.round(left)}px;top:${node.depth * ROW_HEIGHT}px;width:${Math.round(left + width) - Math.round(left)}px;height:${ROW_HEIGHT}px`;
		if (view.byStall && !isMatch) {
			const color = this.colorName(view, node);
			element.style.setProperty("--fill", `var(--${color})`);
			element.style.setProperty("--ink", `var(--ink-on-${color}, var(--dark-ink))`);
		}
		element.setAttribute("aria-label", plainText(name));
		if (width >= MIN_LABEL_WIDTH) element.append(make("span", "name", fitName(name, (width - 10) / CHARACTER_WIDTH)));
		if (width >= SHARE_WIDTH + CHARACTER_WIDTH * name.length) {
			element.append(make("span", "share", marked(formatShare(node.value, tree.root.value), certaintyOf(tree, node).estimated)));
		}
		this.buttons.set(element, frame);
		return (frame.element = element);
	}

	/**
	 * Scrolls to the selected frame and the rows under it, which deep stacks push out of view.
	 * @param {boolean} isChosen If the user did not choose it, it only goes as far as the first fork.
	 */
	revealSelected(isChosen) {
		const scroller = byId("scroller");
		const top = (this.view?.selected.depth ?? 0) * ROW_HEIGHT;
		if (top >= scroller.scrollTop && top <= scroller.scrollTop + scroller.clientHeight - 6 * ROW_HEIGHT) return;
		const fork = isChosen ? -1 : this.rows.findIndex((row) => row[0].width < 0.9 * this.width);
		scroller.scrollTop = Math.min(top - scroller.clientHeight / 2, fork < 0 ? Infinity : (fork - 2) * ROW_HEIGHT);
	}

	/** @param {KeyboardEvent} event */
	moveFocus(event) {
		const from = this.buttons.get(event.target);
		if (!this.view || !from?.element || !event.key.startsWith("Arrow") || event.altKey) return;
		event.preventDefault();
		const { node } = from;
		const [above, row, below] = [-1, 0, 1].map((step) => (this.rows[node.depth + step] ?? []).filter((frame) => !frame.rest));
		const to = new Map([
			["ArrowUp", above.find((frame) => frame.node === node.parent)],
			["ArrowDown", below.find((frame) => frame.node.parent === node)],
			["ArrowLeft", row[row.indexOf(from) - 1]],
			["ArrowRight", row[row.indexOf(from) + 1]],
		]).get(event.key);
		if (!to) return;
		const element = this.button(this.view, to);
		if (!element.isConnected) this.element.append(element);
		from.element.tabIndex = -1;
		element.tabIndex = 0;
		element.focus();
		const box = element.getBoundingClientRect();
		this.showTooltip(to, box.left, box.bottom);
	}

	/**
	 * @param {GraphView} view
	 * @param {DrawnFrame} frame
	 * @returns {HTMLElement[]}
	 */
	describe(view, frame) {
		const { tree } = view;
		const { node, rest } = frame;
		if (rest) {
			const matches = this.hidesMatch(view, frame) ? " There are matches in or under them." : "";
			return [make("p", "", `${counted(rest, "frame")} too narrow to draw.${matches} Click for a list.`)];
		}
		const notes = [kindLabel(tree.profile, node.key)];
		if (kindOf(tree.profile, node.key) === "stall") notes.push(tree.profile.head.stalls[keyIndex(node.key)].meaning);
		const noSamples = keyType(node.key) === KEY.kernel && tree.isDeep && tree.profile.kernels[node.kernel].noSamples;
		if (noSamples) notes.push(`no samples: ${noSamples.brief}`);
		const color = view.byStall ? this.colorName(view, node) : "root";
		const stall = (tree.codeBranch(node) ?? node.inner ?? node.outer).mainStall;
		if (color !== "root" && stall !== null && keyType(node.key) !== KEY.stall) notes.push(`mostly ${stallLabel(tree.profile, stall)}`);
		return [
			make("code", "", namesOf(tree.profile, node.key).full),
			make("p", "amount", formatAmount(node.value, certaintyOf(tree, node).estimated, tree)),
			...notes.map((note) => make("p", "quiet", note)),
		];
	}

	/**
	 * @param {DrawnFrame | undefined} frame
	 * @param {number} x
	 * @param {number} y
	 */
	showTooltip(frame, x, y) {
		const { tooltip, view } = this;
		tooltip.hidden = !frame;
		if (!frame || !view) return;
		tooltip.replaceChildren(...this.describe(view, frame));
		placeTooltip(x, y);
	}
}
