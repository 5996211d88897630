import { ApiError, call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { redraw } from "../lib/frame.js";
import { session, setSigningIn, setToken } from "../lib/session.js";
import { button } from "../parts/controls.js";
import { notice } from "../parts/layout.js";
import { brand } from "../parts/shell.js";
import { code } from "../parts/text.js";

/** Why the last attempt failed. */
let problem = "";

/** @param {string} token */
async function check(token) {
  // Anything else could not go in a header.
  if (!/^[ -~]+$/.test(token)) return "that is not a token";
  try {
    const own = await call("admin.GetOwnToken", {}, { token });
    return own.token?.kind === "TOKEN_KIND_ADMIN" ? "" : "only an admin's token opens the console";
  } catch (thrown) {
    const error = ApiError.from(thrown);
    // The port checks a token before it finds that the admin role is absent.
    return error.absent ? "" : error.message;
  }
}

/** @param {SubmitEvent} event */
async function submit(event) {
  event.preventDefault();
  const token = document.querySelector("input")?.value.trim() ?? "";
  problem = await check(token);
  if (problem) redraw();
  else setToken(token);
}

/** @param {() => void} leave */
const leaving = (leave) => () => {
  problem = "";
  leave();
};

export function signInPage() {
  const refusal = problem || (session.token && session.refusal);
  const wayOut = session.token
    ? button(
        "Sign out",
        leaving(() => setToken("")),
      )
    : !session.refusal &&
      button(
        "Cancel",
        leaving(() => setSigningIn(false)),
      );
  const form = h(
    "form.panel",
    { on: { submit: (event) => void submit(event) } },
    h("div.brand", {}, brand()),
    h("h1", {}, "Sign in"),
    h(
      "p",
      {},
      session.refusal ? "This mesh needs an admin's token." : "Your actions are then logged under your token's name.",
    ),
    h("label.field", {}, "Admin token", h("input", { type: "password", autocomplete: "off", required: true })),
    h("div", { role: "alert" }, refusal && notice("bad", capitalised(refusal))),
    h("div.buttons", {}, wayOut, h("button.primary", { type: "submit" }, "Sign in")),
    h(
      "p.muted",
      {},
      "The token stays in this tab. To make one:",
      h("br"),
      code("weft tokens create NAME --kind admin"),
    ),
  );
  return h("main.sign-in", {}, form);
}
