// Getting in and out: passwords, and the invitations that set them.

import { h } from "./dom.js";
import { ask, chosenPassword, field, newPasswordFields, problem, submitting } from "./parts.js";
import { call, notify, refresh, signOut, state, update } from "./state.js";

const progress = {};
const PASSWORD = {
  name: "password",
  type: "password",
  required: true,
  autocomplete: "current-password",
};

function enter(session) {
  update({ session, invitation: null, farewell: null });
  refresh();
}

export async function openInvitation(token) {
  try {
    const { name } = await call("POST", "invited", { invitation: token });
    update({ invitation: { token, name } });
  } catch (error) {
    progress.error = error.message;
    notify(error.message, "bad");
  }
}

function logInForm() {
  const onsubmit = submitting(progress, async (values) =>
    enter(await call("POST", "login", values)),
  );
  const name = { name: "name", required: true, maxlength: 64, autocomplete: "username" };
  return h(
    "form.panel",
    { key: "login", onsubmit },
    h("h1", "Sign in"),
    state.farewell && h("p.muted", state.farewell),
    field("Name", { ...name, autocapitalize: "none", autofocus: true }),
    field("Password", PASSWORD),
    problem(progress.error),
    h("button.primary", { "aria-busy": Boolean(progress.busy) }, "Sign in"),
    h(
      "p.muted.small",
      "No account, or no password? An admin can invite you, and so can the operator's token: ",
      h("code", "cardhive console invite NAME"),
    ),
  );
}

function invitationForm({ token, name }) {
  const onsubmit = submitting(progress, async (values) =>
    enter(await call("POST", "accept", { invitation: token, password: chosenPassword(values) })),
  );
  return h(
    "form.panel",
    { key: "invitation", onsubmit },
    h("h1", "Choose your password"),
    field("Name", { value: name, readonly: true, autocomplete: "username" }),
    newPasswordFields(true),
    problem(progress.error),
    h("button.primary", { "aria-busy": Boolean(progress.busy) }, "Save and sign in"),
  );
}

export function signInPage() {
  return h(
    "main.door",
    h("span.brand", h("img", { src: "icon.svg", alt: "" }), "cardhive"),
    state.invitation ? invitationForm(state.invitation) : logInForm(),
  );
}

export function changePassword() {
  ask({
    title: "Change password",
    text: "This ends your other sessions.",
    fields: [
      // It tells a password manager whose password this is.
      h("input", { hidden: true, autocomplete: "username", value: state.session.name }),
      field("Present password", PASSWORD),
      newPasswordFields(false),
    ],
    verb: "Change password",
    async submit(values) {
      const change = { password: values.password, new_password: chosenPassword(values) };
      update({ session: await call("POST", "password", change) });
      return "Your password is changed.";
    },
  });
}

export function logOut() {
  progress.error = null;
  call("POST", "logout").then(
    () => signOut(),
    (error) => notify(`You are still signed in. ${error.message}`, "bad"),
  );
}
