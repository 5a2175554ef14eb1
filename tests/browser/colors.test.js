// The page's colours as colour-blind readers see them.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");

// Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
const VISIONS = {
	normal: [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
	protanopia: [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
	deuteranopia: [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
	tritanopia: [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
};
const RGB_TO_XYZ_OVER_WHITE = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]];
// In CIELAB. About 2.3 is just noticeable.
const LEAST_DISTANCE = 12;

// Colours that stand side by side.
const GROUPS = [
	["issuing", "stall-0", "stall-1", "stall-2", "stall-3", "stall-4", "stall-5", "stall-rare"],
	["thread", "python", "host", "range", "state", "blocked", "transfer", "kernel"],
	["host", "kernel", "transfer", "device", "line", "instruction"],
	["instruction", "stall"],
	["python", "host", "module", "operator", "backward"],
	["python", "module", "backward", "recomputed"],
	["operator", "kernel"],
];

const times = (matrix, vector) => matrix.map((row) => row.reduce((sum, factor, i) => sum + factor * vector[i], 0));

function lab(hex, vision) {
	const linear = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16) / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
	const seen = times(vision, linear).map((c) => Math.max(0, Math.min(1, c)));
	const [x, y, z] = times(RGB_TO_XYZ_OVER_WHITE, seen).map((t) => (t > 0.008856 ? Math.cbrt(t) : 7.787 * t + 16 / 116));
	return [116 * y - 16, 500 * (x - y), 200 * (y - z)];
}

test("colours that meet can be told apart with every kind of colour vision, in light and dark", () => {
	const [light, dark] = fs.readFileSync(path.join(__dirname, "../../report/web/page.css"), "utf8").split("@media (prefers-color-scheme: dark)");
	const tooClose = [];
	for (const [scheme, sheet] of Object.entries({ light, dark: light + dark })) {
		const colors = new Map([...sheet.matchAll(/--([\w-]+): (#\w{6});/g)].map(([, name, hex]) => [name, hex]));
		const pairs = GROUPS.flatMap((group) => group.flatMap((a, i) => group.slice(i + 1).map((b) => [a, b])));
		for (const [name, vision] of Object.entries(VISIONS)) {
			for (const pair of pairs) {
				const [a, b] = pair.map((color) => lab(colors.get(color), vision));
				const distance = Math.hypot(...a.map((value, i) => value - b[i]));
				if (distance < LEAST_DISTANCE) tooClose.push(`${pair.join(" and ")}, ${scheme}, ${name}: ${distance.toFixed(1)}`);
			}
		}
	}
	assert.deepEqual(tooClose, []);
});
