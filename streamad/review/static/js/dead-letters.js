// The records that could not be scored.

import { get } from "./api.js";
import { button, el, empty, fill, heading, onChange, table } from "./dom.js";
import { ago, exact, plural } from "./format.js";

const SHOWN = 300; // characters, until a letter is unfolded

const COLUMNS = {
  When: (letter) => ago(letter.at),
  Position: ({ position }) => el("span", { title: position }, exact(position.split("/").at(-1))),
  Reason: (letter) => exact(letter.reason),
  Record: content,
};

export function deadLettersView(refreshPage) {
  const card = el(".card");
  const starts = [null];
  function turn(text, disabled, change) {
    const onclick = () => {
      change();
      refreshPage();
    };
    return button(text, onclick, { style: "small", disabled });
  }
  const draw = onChange(({ letters, next }) => {
    const pages = el(
      "footer.heading",
      turn("Newer", starts.length === 1, () => starts.pop()),
      turn("Older", !next, () => starts.push(next)),
    );
    const none = empty("No dead letters", "Every record so far could be read and scored.");
    fill(card, letters.length ? table(COLUMNS, letters) : none, (next || starts[1]) && pages);
  });
  const top = heading("Dead letters", [
    "Records that could not be scored. ",
    el("code", "streamad dead-letters"),
    " prints their exact bytes.",
  ]);
  const refresh = async () => draw(await get("dead-letters", { after: starts.at(-1) }));
  return { element: el(".page", top, card), refresh };
}

function content({ text, size }) {
  if (text.length <= SHOWN) return size ? el("pre", exact(text)) : el("span.soft", "empty");
  return el("details", el("summary", plural(size, "byte")), el("pre", exact(text)));
}
