// What the analyst is looking at in the queue, and all that changes it. It draws nothing.

import { get, post } from "../api.js";

const MOST_AT_ONCE = 500; // the API's limit

export class Queue {
  page = null;
  /** The alert on show, which need not be on this page. */
  current = null;
  ticked = new Set();
  #starts = [null]; // the `after` of each page up to this one
  #index = 0;
  #undoable = [];

  constructor(filters) {
    this.filters = { state: "open", grouped: "true", ...filters };
  }

  get alerts() {
    return this.page?.alerts ?? [];
  }

  get grouped() {
    return this.filters.grouped === "true";
  }

  get pageNumber() {
    return this.#starts.length;
  }

  /** Loads the page, and shows the first of the preferred alerts that is on it. */
  async load(preferred = [this.current]) {
    const after = this.#starts.at(-1);
    this.page = await get("alerts", { ...this.#parameters(), grouped: this.grouped, after });
    if (!this.alerts.length && after) return this.turn(-1);
    const listed = new Map(this.alerts.map((alert) => [alert.number, alert]));
    this.ticked = new Set([...this.ticked].filter((number) => listed.has(number)));
    const kept = preferred.map((alert) => listed.get(alert?.number)).find(Boolean);
    this.show(kept ?? this.alerts[Math.min(this.#index, this.alerts.length - 1)]);
  }

  filter(changes) {
    this.filters = { ...this.filters, ...changes };
    [this.#starts, this.#index] = [[null], 0];
    return this.load([]);
  }

  async turn(step) {
    if (step > 0 ? !this.page?.next : this.pageNumber === 1) return;
    this.#starts = step > 0 ? [...this.#starts, this.page.next] : this.#starts.slice(0, -1);
    this.#index = 0;
    await this.load([]);
  }

  show(alert) {
    const index = this.alerts.findIndex((each) => each.number === alert?.number);
    if (index >= 0) this.#index = index;
    this.current = this.alerts[index] ?? alert ?? null;
  }

  async move(step) {
    const next = this.alerts[this.#index + step];
    if (next) this.show(next);
    else if (step > 0) await this.turn(1);
  }

  tick(alerts, on) {
    for (const { number } of alerts) this.ticked[on ? "add" : "delete"](number);
  }

  /** Judges the ticked rows, or else the alert on show. Gives how many alerts that was. */
  async judge(anomaly, note, wholeEntity) {
    const rows = this.alerts.filter((alert) => this.ticked.has(alert.number));
    const whole = rows.length ? this.grouped : wholeEntity;
    const chosen = rows.length ? rows : [this.current].filter(Boolean);
    const found = await Promise.all(chosen.map((each) => (whole ? this.#ofEntity(each) : each)));
    const alerts = found.flat().slice(0, MOST_AT_ONCE);
    if (!alerts.length) return 0;
    await send(alerts, anomaly, note);
    this.#undoable.push(alerts);
    this.ticked.clear();
    await this.load(this.alerts.slice(this.#index));
    return alerts.length;
  }

  /** Gives each of the last judged alerts the verdict that it had before. */
  async undo() {
    const alerts = this.#undoable.at(-1);
    if (!alerts) return 0;
    for (const [before, some] of Map.groupBy(alerts, (alert) => alert.anomaly)) {
      await send(some, before, "");
    }
    this.#undoable.pop();
    await this.load(alerts);
    return alerts.length;
  }

  async #ofEntity(alert) {
    if (!alert.entity) return [alert];
    const wanted = { ...this.#parameters(), entity: alert.entity, size: MOST_AT_ONCE };
    return (await get("alerts", wanted)).alerts;
  }

  #parameters() {
    const { state, search, model, min_score, within } = this.filters;
    return { state, search, model, min_score, since: within && Date.now() / 1000 - within };
  }
}

function send(alerts, anomaly, note) {
  return post("verdicts", { alerts: alerts.map((alert) => alert.number), anomaly, note });
}
