// The first page: is all well, how busy is it, and whose hive is this?

import { withCommands } from "./card.js";
import { h } from "./dom.js";
import { ago, counted, duration, number } from "./format.js";
import { badge, facts, panel } from "./parts.js";
import { HISTORY_SECONDS, plots } from "./plots.js";
import { rackPanel, standing, toneOf } from "./rack.js";
import { state } from "./state.js";

const TROUBLES = ["failing", "unreachable", "missing"];

function inService(members) {
  const ready = members.filter((card) => card.status === "ready").length;
  if (state.outage) return ["bad", "The cards' state is unknown"];
  if (ready === 0) return ["bad", "No card is in service"];
  const share = `${number(ready)} of ${counted(members.length, "card")} in service`;
  if (ready < members.length) return ["warn", share];
  return ["good", ready > 1 ? `All ${number(ready)} cards are in service` : share];
}

function headline({ cards, now, started }) {
  const members = cards.filter((card) => card.member);
  const [tone, text] = inService(members);
  const groups = Map.groupBy(members, standing);
  const trouble = (status) =>
    groups.has(status) &&
    h(
      "p.trouble",
      { key: status },
      badge(toneOf(status), `${number(groups.get(status).length)} ${status}`),
      " ",
      withCommands(groups.get(status)[0].cure),
    );
  return h(
    "div.headline",
    h("h1", { class: tone }, text),
    !state.outage && h("span.muted", `Controller up for ${duration(now - started)}`),
    TROUBLES.map(trouble),
  );
}

function auditVerdict({ unstored, gaps, silent_cards }) {
  if (state.outage) return badge("plain", "Unknown");
  const doubts = [
    unstored > 0 && badge("bad", "Not stored"),
    gaps > 0 && badge("warn", counted(gaps, "gap")),
    silent_cards > 0 && badge("warn", counted(silent_cards, "silent card")),
  ];
  return doubts.some(Boolean) ? doubts : badge("good", "No gap");
}

function auditPanel(audit) {
  const { last_checkpoint, unsigned, unstored, gaps, last_gap } = audit;
  return panel(
    "Audit",
    auditVerdict(audit),
    facts({
      "Last checkpoint": ago(last_checkpoint),
      "Commands not yet signed for": number(unsigned),
      "Checkpoints not yet stored": number(unstored),
      "Gaps in the trail": number(gaps),
      "Newest gap found": last_gap && ago(last_gap),
    }),
    h(
      "p.muted.small",
      "This is the controller's word. Tenants get proof from ",
      h("code", "cardhive audit verify"),
      ".",
    ),
  );
}

function hivePanel({ fingerprint, quorum, custodians, key_version, rotating }) {
  const half = (hex) =>
    h(
      "span",
      hex.match(/.{8}/g).map((group) => h("span", group)),
    );
  return panel(
    "Hive",
    badge(
      rotating ? "warn" : "plain",
      `${rotating ? "Rotating to key" : "Key"} version ${key_version}`,
    ),
    h("div", h("h3", "Fingerprint"), h("code.fingerprint", fingerprint.match(/.{32}/g).map(half))),
    h(
      "div",
      h("h3", `Custodians, any ${quorum} of ${custodians.length}`),
      h(
        "ul.people",
        custodians.map((it) => h("li", { title: it.signing_key }, h("bdi", it.name))),
      ),
    ),
  );
}

export const overviewPage = {
  title: "Overview",
  async load(get) {
    const known = state.samples;
    const { samples } = await get(`history?after=${known.at(-1)?.at ?? 0}`);
    const all = [...known, ...samples];
    return { samples: all.filter((it) => it.at > all.at(-1).at - HISTORY_SECONDS) };
  },
  view() {
    const { audit, hive } = state.overview;
    return [
      headline(state.overview),
      plots(),
      rackPanel(),
      h("div.pair", auditPanel(audit), hivePanel(hive)),
    ];
  },
};
