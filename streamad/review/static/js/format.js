// Numbers, times and record values as people read them.

import { el } from "./dom.js";

export const number = (value) => value.toLocaleString("en");

export const compact = (value) => value.toLocaleString("en", { notation: "compact" });

/** Where the API stops counting alerts. */
export const COUNTED = { open: 10000, page: 1000, entity: 500 };

export const capped = (value, limit) => number(value) + (value >= limit ? "+" : "");

export const plural = (count, noun, shown = number(count)) =>
  `${shown} ${noun}${count === 1 ? "" : "s"}`;

export function percent(part, whole) {
  const options = { style: "percent", maximumSignificantDigits: part / whole > 0.99 ? 3 : 2 };
  return whole ? (part / whole).toLocaleString("en", options) : "–";
}

export const rarity = (score) =>
  score >= 9 ? "Rarer than 1 in a billion" : `About 1 in ${compact(Math.round(10 ** score))}`;

/** Exact, with the characters that would hide or reorder text spelled out. */
export function exact(value) {
  if (value === null || value === undefined) return "missing";
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);
}

export function brief(value) {
  if (typeof value !== "number" || Number.isSafeInteger(value)) return exact(value);
  const size = Math.abs(value);
  return String(Number(size >= 1 && size < 1e9 ? value.toFixed(2) : value.toPrecision(3)));
}

export function moment(seconds, options = { dateStyle: "medium", timeStyle: "medium" }) {
  return new Date(seconds * 1000).toLocaleString("en-GB", options);
}

export function duration(seconds) {
  if (seconds < 3600) return `${Math.max(Math.round(seconds / 60), 1)} min`;
  if (seconds < 2 * 86400) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export function ago(seconds) {
  const age = Date.now() / 1000 - seconds;
  const text = age > 0 ? `${duration(age)} ago` : `in ${duration(-age)}`;
  return el("time", { title: moment(seconds) }, Math.abs(age) < 60 ? "just now" : text);
}
