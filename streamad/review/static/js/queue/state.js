// What the analyst is looking at in the queue, and all that changes it. It draws nothing.

import { get, post } from "../api.js";

const MOST_AT_ONCE = 500; // the API's limit

export class Queue {
  page = null;
  /** The alert on show, which need not be on this page. */
  current = null;
  ticked = new Set();
  /** A search for text has gone on to the alerts before this time. */
  until = null;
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

  /** Whether a search for text has found nothing yet, and has older alerts to try. */
  get isSearching() {
    return Boolean(this.page?.searched_since) && !this.alerts.length;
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

  filter(changes, until = null) {
    this.filters = { ...this.filters, ...changes };
    [this.#starts, this.#index, this.until] = [[null], 0, until];
    return this.load([]);
  }

  async searchOlder() {
    if (this.page.searched_since) await this.filter({}, this.page.searched_since);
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
    const alerts = found.flat();
    if (!alerts.length) return 0;
    const sent = []; // so that an undo is right even if only some were taken
    for (const some of portions(alerts)) {
      await send(some, anomaly, note);
      if (!sent.length) this.#undoable.push(sent);
      sent.push(...some);
    }
    this.ticked.clear();
    await this.load(this.alerts.slice(this.#index));
    return alerts.length;
  }

  /** Gives each of the last judged alerts the verdict that it had before. */
  async undo() {
    const alerts = this.#undoable.at(-1);
    if (!alerts) return 0;
    for (const [before, some] of Map.groupBy(alerts, (alert) => alert.anomaly)) {
      for (const portion of portions(some)) await send(portion, before, "");
    }
    this.#undoable.pop();
    await this.load(alerts);
    return alerts.length;
  }

  async #ofEntity(alert) {
    if (!alert.entity) return [alert];
    const wanted = { ...this.#parameters(), entity: alert.entity, size: MOST_AT_ONCE };
    wanted.since = this.page.searched_since ?? wanted.since; // no more than the list shows
    return (await get("alerts", wanted)).alerts;
  }

  #parameters() {
    const { state, search, model, min_score, within } = this.filters;
    const since = within && Date.now() / 1000 - within;
    return { state, search, model, min_score, since, until: this.until };
  }
}

function* portions(alerts) {
  for (let start = 0; start < alerts.length; start += MOST_AT_ONCE) {
    yield alerts.slice(start, start + MOST_AT_ONCE);
  }
}

function send(alerts, anomaly, note) {
  return post("verdicts", { alerts: alerts.map((alert) => alert.number), anomaly, note });
}
