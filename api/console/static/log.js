// Who did what.

import { h } from "./dom.js";
import { date, short } from "./format.js";
import { button, panel, table } from "./parts.js";
import { refresh, state, update } from "./state.js";

const ACTIONS = {
  "card.drain": "drained card",
  "card.quarantine": "quarantined card",
  "card.return": "returned card",
  "card.self-test": "tested card",
  "tenant.admit": "admitted tenant",
  "tenant.limit": "limited tenant",
  "tenant.suspend": "suspended tenant",
  "tenant.resume": "resumed tenant",
  "tenant.remove": "removed tenant",
  "operator.add": "added operator",
  "operator.invite": "invited",
  "operator.role": "changed the role of",
  "operator.remove": "removed operator",
  "operator.login": "signed in as",
  "operator.password": "set the password of",
  "operator.wrong-password": "failed to sign in as",
};

function row({ id, at, by, action, subject, detail }) {
  const what = action.startsWith("operator.")
    ? h("span", subject || "an unknown name")
    : h("code", { title: subject }, short(subject));
  return {
    key: id,
    cells: [
      h("span.muted", date(at)),
      h("bdi.name", by),
      [ACTIONS[action] ?? action, " ", what],
      detail && h("bdi.prose", detail),
    ],
  };
}

function turnTo(logBefore) {
  update({ logBefore });
  refresh();
}

export const logPage = {
  title: "Log",
  load: async (get) => ({ log: await get(`log?limit=50&before=${state.logBefore}`) }),
  view() {
    if (!state.log) return null;
    const { entries, next } = state.log;
    return [
      h("div.headline", h("h1", "Who did what")),
      panel(
        "At every controller",
        [
          button("Newest", () => turnTo(""), { disabled: !state.logBefore }),
          button("Older", () => turnTo(next), { disabled: !next }),
        ],
        table(["When", "Who", "What", "Detail"], entries.map(row), "Nothing has been done yet."),
      ),
    ];
  },
};
