// Short messages at the foot of the page.

import { byId, el, fill } from "./dom.js";

const SHOWN_MS = 6000;
let timer;

export function toast(text, control, failed = false) {
  const box = fill(byId("toast"), el("span", text), control);
  box.classList.toggle("failed", failed);
  box.hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => (box.hidden = true), SHOWN_MS);
}

/** Runs what the user asked for, and tells them if it fails. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(error.message, null, true);
  }
}
