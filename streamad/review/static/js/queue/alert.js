// One alert: why it was raised, its record, its entity's other alerts, and the verdict buttons.

import { get } from "../api.js";
import { button, chip, el, fill } from "../dom.js";
import { COUNTED, ago, brief, capped, exact, moment, rarity } from "../format.js";
import { attempt } from "../toast.js";
import { reasons, scoreBadge, stateChip } from "./parts.js";

const STATE_TONES = { open: "soft", anomaly: "bad", normal: "good", muted: "soft" };

export function alertPane(queue, actions) {
  const facts = el(".facts");
  const note = el("input", { placeholder: "Note (c)", "aria-label": "Note", maxLength: 2000 });
  const reopen = button("Reopen", () => actions.judge(null));
  const bar = el(
    "footer.actions",
    button("Anomaly", () => actions.judge(true), { style: "bad", key: "a" }),
    button("Normal", () => actions.judge(false), { style: "good", key: "n" }),
    reopen,
    note,
    button("Mute…", actions.mute, { key: "m" }),
  );
  const back = button("‹ Queue", actions.close, { style: "quiet.back" });
  const element = el("article.alert", { hidden: true }, back, facts, bar);
  let shown = null;

  /** What the list knows shows at once; the rest follows. */
  function draw() {
    const alert = queue.current;
    element.hidden = !alert;
    if (!alert || alert === shown) return;
    if (alert.number !== shown?.number) fill(facts, sections(alert)).scrollTop = 0;
    shown = alert;
    reopen.hidden = alert.anomaly === null;
    attempt(async () => {
      const opened = await get(`alerts/${alert.number}`);
      alert.why = opened.why;
      if (alert === shown) fill(facts, sections(opened));
    });
  }

  function sections(alert) {
    return [
      title(alert),
      section("Why", why(alert)),
      section("Record", record(alert)),
      alert.related?.length > 0 && others(alert),
      alert.verdicts?.length > 0 &&
        section("Verdicts", el(".card.lines", alert.verdicts.map(verdict))),
    ];
  }

  function others(alert) {
    const counts = Object.entries(alert.of_entity).map(([state, count]) =>
      chip(`${capped(count, COUNTED.entity)} ${state}`, STATE_TONES[state]),
    );
    const all = shown.of_entity > 1 && `All ${capped(shown.of_entity, COUNTED.entity)}`;
    const controls = all && [
      button(`${all} anomalous`, () => actions.judge(true, true), { style: "small", key: "⇧A" }),
      button(`${all} normal`, () => actions.judge(false, true), { style: "small", key: "⇧N" }),
    ];
    const line = (other) =>
      button([scoreBadge(other), reasons(other), stateChip(other), ago(other.at)], () =>
        actions.open(other),
      );
    const lines = el(".card.lines", alert.related.map(line));
    const name = `Same ${exact(alert.entity_field ?? "entity")}`;
    return section(name, lines, counts, controls);
  }

  function takeNote() {
    const text = note.value;
    note.value = "";
    return text;
  }

  const restoreNote = (text) => (note.value ||= text);
  return { element, draw, takeNote, restoreNote, focusNote: () => note.focus() };
}

function section(name, content, ...controls) {
  return el("section", el("header", el("h3", name), ...controls), content);
}

function title(alert) {
  const field = alert.entity_field && el("small", exact(alert.entity_field));
  const details = [rarity(alert.score), moment(alert.at), `model ${alert.model}`];
  const text = el(
    "div",
    el("h1", field, el("bdi", exact(alert.entity ?? alert.id))),
    el("p.soft", { title: exact(alert.position) }, details.join(" · ")),
  );
  return el("header", scoreBadge(alert), text, stateChip(alert));
}

function why(alert) {
  if (!alert.why.length) {
    const lost = "The model that raised it is no longer kept, or could not explain it.";
    return el("p.soft", alert.verdicts ? lost : "Working it out…");
  }
  const card = ({ field, value, typical }) =>
    el(
      ".card",
      el("p", exact(field)),
      el("strong", brief(value)),
      el("p.soft", `typically ${brief(typical)}`),
    );
  return el(".why", alert.why.map(card));
}

function record(alert) {
  const drivers = new Set(alert.why.map((reason) => reason.field));
  const line = ([name, value]) =>
    el(drivers.has(name) ? ".driver" : "div", el("dt", exact(name)), el("dd", exact(value)));
  const hasId = Object.values(alert.record).some((value) => String(value) === alert.id);
  const entries = [...(hasId ? [] : [["result id", alert.id]]), ...Object.entries(alert.record)];
  return el("dl.card.record", entries.map(line));
}

function verdict({ anomaly, who, note, at }) {
  const said = stateChip({ anomaly }) || chip("taken back");
  return el("div", said, el("b", exact(who)), el("span.note", exact(note)), ago(at));
}
