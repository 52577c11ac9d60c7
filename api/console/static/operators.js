// Who can sign in.

import { h } from "./dom.js";
import { ago, counted, date } from "./format.js";
import { ask, badge, button, choice, field, panel, table } from "./parts.js";
import { call, isAdmin, state } from "./state.js";

const ROLES = {
  "Read-only: sees everything": "read-only",
  "Admin: also acts, and invites others": "admin",
};

async function invite(name) {
  const { path, until } = await call("POST", `operators/${name}/invitation`);
  const link = {
    value: location.origin + path,
    readonly: true,
    onfocus: (event) => event.target.select(),
  };
  ask({
    title: `Give ${name} this link`,
    text: `Whoever opens it first chooses the account's password. It ends on ${date(until)}, and is not shown again.`,
    fields: field("Invitation", link),
  });
}

function add() {
  const name = {
    name: "name",
    required: true,
    pattern: "[a-z0-9][a-z0-9._@\\-]{0,63}",
    autocomplete: "off",
  };
  ask({
    title: "Invite an operator",
    fields: [
      field("Name", name, "Lower-case letters, digits and . _ @ -"),
      choice("Role", "role", ROLES),
    ],
    verb: "Invite",
    async submit(operator) {
      await call("POST", "operators", operator);
      await invite(operator.name);
    },
  });
}

function inviteAgain({ name }) {
  ask({
    title: `New link for ${name}`,
    text: "It replaces any earlier link. The present password works until a new one is chosen.",
    verb: "Make the link",
    submit: () => invite(name),
  });
}

function changeRole({ name, role }) {
  ask({
    title: `Role of ${name}`,
    fields: choice("Role", "role", ROLES, role),
    verb: "Save",
    async submit(values) {
      await call("PUT", `operators/${name}/role`, values);
      return `${name} is now ${values.role}.`;
    },
  });
}

function remove({ name }) {
  ask({
    title: `Remove ${name}`,
    text: "Their sessions end at once. What they did stays in the log.",
    verb: "Remove",
    danger: true,
    async submit() {
      await call("DELETE", `operators/${name}`);
      return `Removed ${name}.`;
    },
  });
}

function row(operator) {
  const { name, role, has_password, invited_until, last_login } = operator;
  let standing = has_password ? badge("good", "active") : badge("plain", "no password");
  if (invited_until) standing = badge("calm", "invited");
  const actions = h(
    "span.actions",
    button("Role", () => changeRole(operator)),
    button("New link", () => inviteAgain(operator)),
    button("Remove", () => remove(operator)),
  );
  const isSelf = name === state.session.name;
  return {
    key: name,
    cells: [
      h("span.name", name),
      role,
      standing,
      ago(last_login),
      isSelf ? h("span.muted", "you") : isAdmin() && actions,
    ],
  };
}

export const operatorsPage = {
  title: "Operators",
  load: (get) => get("operators"),
  view() {
    if (!state.operators) return null;
    return [
      h("div.headline", h("h1", counted(state.operators.length, "operator"))),
      panel(
        "Accounts",
        isAdmin() && button("Invite an operator", add, { class: "primary" }),
        table(["Name", "Role", "State", "Last sign-in", "#"], state.operators.map(row)),
      ),
    ];
  },
};
