// Which profile the page shows, and with which token. Tokens are in this origin's storage, which unlike a cookie no
// other port can read.

import { account, once } from "./api.js";
import { action, field, h, put } from "./dom.js";

const saved = () => JSON.parse(localStorage.getItem("tokens") ?? "{}");
export const knownProfiles = () => Object.keys(saved()).sort();

// A tab keeps its profile, and a new one begins with the latest.
export function choose(profile) {
  for (const storage of [localStorage, sessionStorage]) storage.setItem("profile", profile);
}

function keep(token, profiles) {
  localStorage.setItem("tokens", JSON.stringify({ ...saved(), ...Object.fromEntries(profiles.map((name) => [name, token])) }));
  account.profile = [account.profile, "default"].find((name) => profiles.includes(name)) ?? profiles[0];
  choose(account.profile);
}

export function signOut() {
  localStorage.clear();
  sessionStorage.clear();
  location.replace("/");
}

async function profilesOf(token) {
  const { profiles = [] } = await once("profiles.ListProfiles", { profile: "", pageSize: 1000 }, { token });
  return profiles.map(({ name }) => name);
}

const works = (token) => profilesOf(token).then(() => true, (failure) => failure.isTransient);

async function redeem(link) {
  const profile = link.get("profile") ?? "default";
  const discard = Object.hasOwn(saved(), profile) && (await works(saved()[profile]));
  const redeemed = once("admin.RedeemToken", { profile, discard }, { token: link.get("code") });
  if (discard) return redeemed.catch(() => {}).then(() => choose(profile));
  const { secret, token } = await redeemed;
  keep(secret, token.profiles);
}

function ask(root, problem) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const said = h("p.problem", { role: "alert" }, problem);
  const onsubmit = action(async () => {
    try {
      keep(token.value.trim(), await profilesOf(token.value.trim()));
      location.reload();
    } catch (failure) {
      put(said, failure.reason === "TOKEN_INVALID" ? "That token is wrong, or has been revoked." : failure.message);
    }
  });
  const form = h(
    "form.card",
    { onsubmit },
    h("h1.brand", {}, h("img", { src: "/page/icon.svg", alt: "" }), "Afterword"),
    h("p", {}, "Run ", h("code", {}, "afterword web"), " for a link that signs you in."),
    field("Or paste a token", token),
    said,
    h("button.primary", {}, "Sign in"),
  );
  put(root, h("main.gate", {}, form));
}

// Gives whether there is an account. If not, `root` asks for one.
export async function signIn(root) {
  const link = new URLSearchParams(location.hash.slice(1));
  let problem = "";
  if (link.has("code")) {
    history.replaceState(null, "", "/");
    await redeem(link).catch((failure) => {
      problem = failure.reason === "TOKEN_INVALID" ? "That link has been used, or is over five minutes old." : failure.message;
    });
  }
  const linked = new URLSearchParams(location.search).get("profile");
  if (linked) {
    sessionStorage.setItem("profile", linked);
    history.replaceState(null, "", `/${location.hash}`);
  }
  account.profile = sessionStorage.getItem("profile") ?? localStorage.getItem("profile") ?? "default";
  account.token = Object.hasOwn(saved(), account.profile) ? saved()[account.profile] : "";
  // Without a token this succeeds only at a server that asks for none.
  const isIn = account.token ? await works(account.token) : await profilesOf("").then((all) => !keep("", all), () => false);
  if (!isIn) ask(root, problem);
  account.addEventListener("refused", () => isIn && location.reload(), { once: true });
  return isIn;
}
