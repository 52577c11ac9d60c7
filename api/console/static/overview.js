// The first page: is all well, how busy is it, and whose hive is this?

import { h } from "./dom.js";
import { ago, counted, duration, number } from "./format.js";
import { badge, facts, panel } from "./parts.js";
import { HISTORY_SECONDS, plots } from "./plots.js";
import { rackPanel, standing } from "./rack.js";
import { state } from "./state.js";

function headline({ cards, now, started }) {
  const here = cards.filter((card) => !["missing", "retired"].includes(card.state));
  const ready = here.filter((card) => card.state === "ready").length;
  const failing = here.filter((card) => standing(card) === "failing").length;
  const tone = ready === 0 ? "bad" : ready < here.length ? "warn" : "good";
  let text = `${number(ready)} of ${counted(here.length, "card")} in service`;
  if (ready === 0) text = "No card is in service";
  else if (ready === here.length && ready > 1) text = `All ${number(ready)} cards are in service`;
  return h(
    "div.headline",
    h("h1", { class: tone }, text),
    failing > 0 && badge("bad", `${number(failing)} failing`),
    h("span.muted", `Controller up for ${duration(now - started)}`),
  );
}

function auditPanel({ last_checkpoint, unsigned, unstored, gaps }) {
  let verdict = badge("good", "No gap");
  if (unstored) verdict = badge("bad", "Not stored");
  else if (gaps) verdict = badge("warn", counted(gaps, "gap"));
  return panel(
    "Audit",
    verdict,
    facts({
      "Last checkpoint": ago(last_checkpoint),
      "Commands not yet signed for": number(unsigned),
      "Checkpoints not yet stored": number(unstored),
      "Gaps since the start": number(gaps),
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
