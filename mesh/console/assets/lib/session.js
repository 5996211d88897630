// The operator's token. It lives in this tab alone, and no browser sends it unasked as it would a cookie.

import { redraw } from "./frame.js";

const KEY = "weft.token";

export const session = {
  token: sessionStorage.getItem(KEY) ?? "",
  /** Why the mesh has turned this session away, if it has. */
  refusal: "",
  /** The operator has asked for the form, though the mesh does not insist. */
  signingIn: false,
};

/** @param {string} token Empty to sign out. */
export function setToken(token) {
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
  Object.assign(session, { token, refusal: "", signingIn: false });
  redraw();
}

/** @param {boolean} signingIn */
export function setSigningIn(signingIn) {
  session.signingIn = signingIn;
  redraw();
}
