// Draws the flame graph, and handles the pointer and the keys in it.
"use strict";

const ROW_HEIGHT = 24;
const MIN_FRAME_WIDTH = 3;
const MIN_LABEL_WIDTH = 24;
// Generous guesses: measuring each label would force a layout.
const SHARE_WIDTH = 64;
const CHARACTER_WIDTH = 7.5;

/**
 * @typedef {object} View
 * @property {FlameNode} root
 * @property {FlameNode} zoomed
 * @property {FlameNode} selected
 * @property {FrameSearch | null} search
 */

/** @typedef {{node: FlameNode, left: number, width: number, element: HTMLElement}} DrawnFrame */

class FlameGraph {
	/**
	 * @param {Profile} profile
	 * @param {View} view Read at every draw().
	 * @param {(node: FlameNode) => void} onSelect
	 */
	constructor(profile, view, onSelect) {
		this.profile = profile;
		this.view = view;
		this.element = byId("flame");
		this.tooltip = byId("tooltip");
		this.width = 0;
		/** @type {Map<EventTarget | null, DrawnFrame>} Each row is in order from left to right. */
		this.drawn = new Map();

		this.element.addEventListener("click", (event) => {
			const frame = this.drawn.get(event.target);
			if (frame) onSelect(frame.node);
		});
		this.element.addEventListener("keydown", (event) => this.moveFocus(event));
		this.element.addEventListener("mousemove", (event) => this.showTooltip(event.target, event.clientX, event.clientY));
		for (const type of ["mouseleave", "focusout"]) {
			this.element.addEventListener(type, () => (this.tooltip.hidden = true));
		}
		window.addEventListener("resize", () => {
			if (this.element.clientWidth !== this.width) this.draw();
		});
	}

	draw() {
		const { root, zoomed, selected } = this.view;
		const hadFocus = this.element.contains(document.activeElement);
		this.width = this.element.clientWidth;
		this.tooltip.hidden = true;
		this.drawn.clear();
		if (root.value <= 0) {
			this.element.replaceChildren(make("p", "notice", `Nothing was recorded for ${root.metric}.`));
			return;
		}

		for (const node of pathTo(zoomed).slice(0, -1)) this.addFrame(node, 0, 1).element.classList.add("ancestor");
		const queue = [this.addFrame(zoomed, 0, 1)];
		for (const frame of queue) queue.push(...this.addChildren(frame));

		const content = document.createDocumentFragment();
		for (const { element } of this.drawn.values()) content.append(element);
		this.element.replaceChildren(content);
		this.element.style.height = `${(queue[queue.length - 1].node.depth + 1) * ROW_HEIGHT}px`;

		// One tab stop, or the panel would be hundreds of presses away.
		const { element } = queue.find((frame) => frame.node === selected) ?? queue[0];
		element.tabIndex = 0;
		if (hadFocus) element.focus({ preventScroll: true });
	}

	/** Scrolls to the selected frame and the rows under it, which deep stacks push out of view. */
	revealSelected() {
		const scroller = byId("scroller");
		const top = this.view.selected.depth * ROW_HEIGHT;
		const lowest = scroller.scrollTop + scroller.clientHeight - 6 * ROW_HEIGHT;
		if (top < scroller.scrollTop || top > lowest) scroller.scrollTop = top - scroller.clientHeight / 2;
	}

	/**
	 * @param {DrawnFrame} frame
	 * @returns {DrawnFrame[]} Its children that are wide enough to see.
	 */
	addChildren(frame) {
		const { zoomed, search } = this.view;
		const children = childrenOf(this.profile, frame.node);
		const added = [];
		let { left } = frame;
		for (const child of children) {
			const width = child.value / zoomed.value;
			if (width * this.width < MIN_FRAME_WIDTH) break;
			added.push(this.addFrame(child, left, width));
			left += width;
		}
		if (search && children.slice(added.length).some((child) => search.matchesWithin(child))) {
			frame.element.classList.add("hides-match");
		}
		return added;
	}

	/**
	 * @param {FlameNode} node
	 * @param {number} left As a fraction of the graph's width.
	 * @param {number} width Likewise.
	 * @returns {DrawnFrame}
	 */
	addFrame(node, left, width) {
		const { root, selected, search } = this.view;
		const element = make("button", `frame ${node.kind}`);
		element.tabIndex = -1;
		element.setAttribute("aria-label", node.name);
		element.style.left = `${100 * left}%`;
		element.style.width = `${100 * width}%`;
		element.style.top = `${node.depth * ROW_HEIGHT}px`;
		element.style.height = `${ROW_HEIGHT}px`;
		if (node === selected) element.setAttribute("aria-current", "true");
		if (search) element.classList.add(search.matchesNode(node) ? "match" : "no-match");
		if (width * this.width >= MIN_LABEL_WIDTH) element.append(make("span", "name", node.name));
		if (width * this.width >= SHARE_WIDTH + CHARACTER_WIDTH * node.name.length) {
			const { estimated } = nodeAmount(this.profile, node);
			element.append(make("span", "share", marked(formatShare(node.value, root.value), estimated)));
		}
		const frame = { node, left, width, element };
		this.drawn.set(element, frame);
		return frame;
	}

	/** @param {KeyboardEvent} event */
	moveFocus(event) {
		const from = this.drawn.get(event.target);
		if (!from || !event.key.startsWith("Arrow") || event.altKey) return;
		event.preventDefault();
		const frames = [...this.drawn.values()];
		const row = frames.filter((frame) => frame.node.depth === from.node.depth);
		const to = new Map([
			["ArrowUp", frames.find((frame) => frame.node === from.node.parent)],
			["ArrowDown", frames.find((frame) => frame.node.parent === from.node)],
			["ArrowLeft", row[row.indexOf(from) - 1]],
			["ArrowRight", row[row.indexOf(from) + 1]],
		]).get(event.key);
		if (!to) return;
		from.element.tabIndex = -1;
		to.element.tabIndex = 0;
		to.element.focus();
		const box = to.element.getBoundingClientRect();
		this.showTooltip(to.element, box.left, box.bottom);
	}

	/**
	 * @param {EventTarget | null} target
	 * @param {number} x
	 * @param {number} y
	 */
	showTooltip(target, x, y) {
		const { tooltip } = this;
		const frame = this.drawn.get(target);
		tooltip.hidden = !frame;
		if (!frame) return;
		const { node, element } = frame;
		const notes = [kindLabel(node)];
		if (node.kind === "stall") notes.push(this.profile.stalls[node.instructions[0].stalls[0][0]].meaning);
		if (element.classList.contains("hides-match")) notes.push("Zoom in for matches that are too narrow to draw.");
		tooltip.replaceChildren(
			make("code", "", node.full),
			make("p", "amount", formatAmount(nodeAmount(this.profile, node), this.view.root)),
			...notes.map((note) => make("p", "quiet", note)),
		);
		const gap = 14;
		const fitsBelow = y + gap + tooltip.offsetHeight <= window.innerHeight;
		tooltip.style.left = `${Math.max(0, Math.min(x + gap, window.innerWidth - tooltip.offsetWidth - gap))}px`;
		tooltip.style.top = `${Math.max(0, fitsBelow ? y + gap : y - gap - tooltip.offsetHeight)}px`;
	}
}
