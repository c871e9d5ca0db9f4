// What every page does: the theme, the view, the choices that the address holds, ages, copying and the search key.
//
// A control with `data-parameter="name"` keeps its value in the address as `?name=value`. A page's own script listens
// for two events on the document: "choice", when such a control has changed, and "redraw", when everything must be
// drawn again: at the start, and for a new view.
"use strict";

const root = document.documentElement;
const systemDark = matchMedia("(prefers-color-scheme: dark)");

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

/** The JSON that the page holds in the element of this id, or null. */
function readData(id) {
  const element = byId(id);
  return element ? JSON.parse(element.textContent) : null;
}

/** A new element that holds `text`. */
function textElement(tag, text, className) {
  const element = document.createElement(tag);
  element.textContent = text;
  element.className = className;
  return element;
}

/** Whether an element belongs to the chosen view, Latest or Main. */
function inView(element) {
  const otherView = root.dataset.view === "main" ? "only-latest" : "only-main";
  return !element.classList.contains(otherView);
}

/** Whether `text` holds every word of the search box. */
function matchesSearch(text) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

/** A setting that all pages share. A sandboxed page has no storage, and so no settings. */
function readSetting(name) {
  try {
    return localStorage.getItem(`npuci.${name}`);
  } catch {
    return null;
  }
}

function storeSetting(name, value) {
  try {
    localStorage.setItem(`npuci.${name}`, value);
  } catch {
    // It holds until the page is left.
  }
}

function readParameter(name) {
  return new URL(location).searchParams.get(name);
}

/** Puts a choice in the address, so that a reload, Back or a copied link shows the same. */
function storeParameter(name, value) {
  const address = new URL(location);
  if (value) address.searchParams.set(name, value);
  else address.searchParams.delete(name);
  history.replaceState(history.state, "", address);
}

/** Sets a control as if the reader had. */
function choose(control, value) {
  control.value = value;
  storeParameter(control.dataset.parameter, value);
  document.dispatchEvent(new CustomEvent("choice", { detail: control }));
}

function bindToAddress(control) {
  control.setAttribute("autocomplete", "off"); // or the browser restores a value of its own, and tells no one
  const value = readParameter(control.dataset.parameter);
  const isOffered = !control.options || [...control.options].some((option) => option.value === value);
  if (value !== null && isOffered) control.value = value;
  control.addEventListener("input", () => choose(control, control.value));
}

function age(date) {
  const minutes = Math.floor((Date.now() - date) / 60000);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return "just now";
  if (hours < 1) return `${minutes} min ago`;
  if (hours < 48) return `${hours} h ago`;
  return `${Math.floor(hours / 24)} days ago`;
}

function showAges(within = document) {
  for (const element of all("time", within)) {
    element.title ||= element.textContent;
    element.textContent = age(new Date(element.dateTime));
  }
}

function redraw() {
  for (const button of all("[data-set-view]")) button.ariaPressed = button.dataset.setView === root.dataset.view;
  document.dispatchEvent(new Event("redraw"));
}

function setView(view) {
  root.dataset.view = view;
  storeSetting("view", view);
  storeParameter("view", view);
}

function setUpViews() {
  const buttons = all("[data-set-view]");
  if (!buttons.length) return;
  const view = readParameter("view") ?? readSetting("view");
  if (view === "main" || view === "latest") setView(view);
  for (const button of buttons) {
    button.addEventListener("click", () => {
      setView(button.dataset.setView);
      redraw();
    });
  }
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : systemDark.matches;
  root.dataset.theme = isDark ? "light" : "dark";
  storeSetting("theme", root.dataset.theme);
}

function focusSearch(event) {
  if (event.key !== "/" || !byId("search") || event.target.matches("input, textarea")) return;
  event.preventDefault();
  byId("search").focus();
}

/** Copies the text before a Copy button. The newer clipboard API is not there on a server without HTTPS. */
function copyBeside({ target }) {
  if (!target.matches("button.copy")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  if (!document.execCommand("copy")) return;
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 2000);
}

/** Scrolls the excerpt of a log to its last lines, which say what went wrong. */
function showEnd(details) {
  const text = details.matches(".excerpt") && details.querySelector("pre");
  if (text) text.scrollTo(0, text.scrollHeight);
}

/** Keeps the place in each table that scrolls, as the browser does for the page itself on a reload or Back. */
function keepPlaces() {
  const boxes = all(".scroll");
  boxes.forEach((box, number) => box.scrollTo(0, history.state?.places?.[number] ?? 0));
  const store = () => history.replaceState({ places: boxes.map((box) => box.scrollTop) }, "");
  for (const box of boxes) box.addEventListener("scrollend", store);
}

// These two are set before anything is painted.
root.classList.add("scripted");
if (readSetting("theme")) root.dataset.theme = readSetting("theme");

document.addEventListener("DOMContentLoaded", () => {
  setUpViews();
  all("[data-parameter]").forEach(bindToAddress);
  byId("theme").addEventListener("click", switchTheme);
  document.addEventListener("click", copyBeside);
  document.addEventListener("toggle", (event) => showEnd(event.target), true);
  all("details.excerpt").forEach(showEnd);
  document.addEventListener("keydown", focusSearch);
  showAges();
  setInterval(showAges, 60000);
  redraw();
  keepPlaces();
});
