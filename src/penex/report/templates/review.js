"use strict";
const $ = (id) => document.getElementById(id);
const page = JSON.parse($("page").textContent);
const { items, classes, keys } = page;
const CANNOT_TELL = -1;
const STORE = `penex-review-${page.id}`;
const searchable = classes.length > keys.length;

// By place in `items`: a place in `classes`, or CANNOT_TELL.
let answers = {};
let unsaved = false;
remember();
let place = firstLeft();

// Merges with what is stored, so that two tabs do not undo each other's answers.
function remember(change = {}) {
  answers = { ...answers, ...change };
  try {
    answers = { ...answers, ...JSON.parse(localStorage.getItem(STORE)), ...change };
    localStorage.setItem(STORE, JSON.stringify(answers));
  } catch {
    $("forgetful").hidden = false;
  }
}

function firstLeft() {
  const found = items.findIndex((_, each) => !(each in answers));
  return found < 0 ? items.length : found;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function classButton(index, key) {
  // Long names break best after an underscore.
  const parts = classes[index].split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);
  const button = element("button", ...(key ? [element("kbd", key)] : []), element("span", ...parts));
  button.setAttribute("aria-pressed", answers[place] === index);
  button.onclick = () => answer(index);
  return button;
}

function contentOf(item) {
  if (item.image) return [Object.assign(new Image(), { src: item.image, alt: item.name })];
  if (document.body.dataset.kind === "text") return item.cells;
  return item.cells.map((cell, n) => element("p", element("span", page.fields[n]), element("span", cell)));
}

function fold(text) {
  return text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").replace(/[\s_]+/g, " ").trim();
}

// The classes that have every word typed: an exact match first, then those that begin so.
function matches() {
  const typed = fold($("search").value);
  const rank = (name) => (name === typed ? 0 : name.startsWith(typed) ? 1 : 2);
  return classes
    .map((name, index) => ({ name: fold(name), index }))
    .filter(({ name }) => typed.split(" ").every((word) => name.includes(word)))
    .sort((a, b) => rank(a.name) - rank(b.name))
    .map(({ index }) => index);
}

function showMatches() {
  const typing = $("search").value.trim() !== "";
  $("likely").hidden = typing;
  $("found").replaceChildren(...matches().map((index, n) => classButton(index, typing && !n && "Enter")));
}

function show() {
  const done = Object.keys(answers).length;
  const item = items[place];
  $("count").textContent = `${done} of ${items.length} done`;
  Object.assign($("progress"), { max: items.length || 1, value: done });
  $("question").hidden = !item;
  $("end").hidden = Boolean(item);
  $("back").disabled = place === 0;
  $("next").disabled = $("unsure").disabled = !item;
  $("save").disabled = $("finish").disabled = !done;
  $("unsure").setAttribute("aria-pressed", answers[place] === CANNOT_TELL);
  if (!item) {
    $("resume").hidden = done === items.length;
    $("state").textContent = done === items.length ? "All done" : `${items.length - done} left`;
    return;
  }
  $("name").textContent = `${place + 1}. ${item.name}`;
  $("content").replaceChildren(...contentOf(item));
  $("likely").replaceChildren(...item.likely.map((index, n) => classButton(index, keys[n])));
  $("search").value = "";
  $("search").blur();
  if (searchable) showMatches();
  $("item").scrollTop = $("choices").scrollTop = 0;
}

function go(to) {
  place = Math.max(0, Math.min(items.length, to));
  show();
}

function answer(index) {
  if (index === undefined || place === items.length) return;
  remember({ [place]: index });
  unsaved = true;
  go(place + 1);
}

function save() {
  remember();
  const column = page.header.indexOf("checked");
  const written = (index) => (index === CANNOT_TELL ? "can't tell" : (page.answers[index] ?? ""));
  const lines = items.map(({ line }, n) => line.map((cell, c) => (c === column ? written(answers[n]) : cell)));
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const csv = [page.header, ...lines].map((line) => line.map(quoted).join(",") + "\r\n").join("");
  const mark = /[^\0-\x7f]/.test(csv) ? "\ufeff" : ""; // or Excel would not read it as UTF-8
  const href = URL.createObjectURL(new Blob([mark, csv], { type: "text/csv" }));
  Object.assign(element("a"), { href, download: page.saveAs }).click();
  unsaved = false;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.isComposing) return;
  const key = event.key;
  if (event.target === $("search") && $("search").value) {
    if (key === "Enter") answer(matches()[0]);
    if (key === "Escape") show();
    return;
  }
  if (event.repeat && key.length === 1) return; // a held key would answer rows unseen
  const keyed = key.length === 1 ? items[place]?.likely[keys.indexOf(key.toLowerCase())] : undefined;
  if (key === "ArrowLeft") go(place - 1);
  else if (key === "ArrowRight") go(place + 1);
  else if (key === "?") answer(CANNOT_TELL);
  else if (event.target === $("search")) return;
  else if (keyed !== undefined) answer(keyed);
  else if (searchable && key === "/") $("search").focus();
  else return searchable && /^\S$/u.test(key) ? $("search").focus() : undefined;
  event.preventDefault();
}

$("finder").hidden = !searchable;
$("search").oninput = showMatches;
$("back").onclick = () => go(place - 1);
$("next").onclick = () => go(place + 1);
$("unsure").onclick = () => answer(CANNOT_TELL);
$("resume").onclick = () => go(firstLeft());
$("save").onclick = $("finish").onclick = save;
document.addEventListener("keydown", onKey);
window.addEventListener("beforeunload", (event) => {
  if (unsaved && !$("forgetful").hidden) event.preventDefault();
});
show();
