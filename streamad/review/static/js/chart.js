// A bar chart over time, with changes of model marked.

import { el } from "./dom.js";
import { exact, moment } from "./format.js";

const TICKS = 6;
const DAY = { day: "numeric", month: "short" };
const HOUR = { hour: "2-digit", minute: "2-digit" };

/** `series` is `{title, remark, tone, value(point), describe(point), axis(value), top, blank}`. */
export function chart({ points, step, changes }, series) {
  const values = points.map(series.value);
  const top = series.top ?? roundUp(Math.max(...values));
  const across = (at) => Math.min((at - points[0].at) / (step * points.length), 1);
  const slot = (point, index) =>
    el(
      index > points.length / 2 ? ".slot.late" : ".slot",
      values[index] !== null && el(`.bar.${series.tone}`, { "--y": values[index] / top }),
      el(".tip", `${moment(point.at, { ...DAY, ...HOUR })}\n${series.describe(point)}`),
    );
  const level = (share) => el(".level", { "--y": share }, el("span", series.axis(share * top)));
  const change = ({ at, model, trigger }) =>
    el(".change", { "--x": across(at), title: `Model ${model} went live (${exact(trigger)})` });
  const tick = ({ at }) =>
    el("span.tick", { "--x": across(at) }, moment(at, step >= 10800 ? DAY : HOUR));
  const plot = el(
    ".plot",
    [0, 0.5, 1].map(level),
    points.map(slot),
    changes.map(change),
    points.filter((_, index) => index % Math.ceil(points.length / TICKS) === 0).map(tick),
    values.every((value) => value === null) && el(".blank", el("span", series.blank)),
  );
  const header = el("header", el("h2", series.title), el("p.soft", series.remark));
  return el("section.card", header, el(".chart", plot));
}

/** A round number whose half is whole too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  const candidates = [1, 2, 3, 4, 6, 8, 10].map((factor) => factor * power);
  return candidates.find((candidate) => candidate >= value && candidate % 2 === 0);
}
