// Describes elements, and patches the page to match, so that a live update keeps focus, selection
// and typed text. Strings only ever become text nodes and attribute values.

/** @typedef {View | string | number | boolean | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, any>} Props */

export class View {
  /** @param {string} tag @param {Props} props @param {Children} children */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/**
 * Describes an element, as in `h("a.button", { href }, "Open")`.
 *
 * Props are attributes, except for `on...` handlers, `style`, `value`, `checked`, `key` (a new key
 * makes a new element) and `mounted` (called with the new element). The page is redrawn after
 * every handler.
 *
 * @param {string} selector
 * @param {Props | Child} [first]
 * @param {Children} rest
 */
export function h(selector, first, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = first?.constructor === Object;
  const props = hasProps ? { .../** @type {Props} */ (first) } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || undefined;
  return new View(tag, props, hasProps ? rest : [/** @type {Child} */ (first), ...rest]);
}

/**
 * Gives the same view each time, which patching passes over.
 * @param {object} owner @param {string} name @param {() => View} describe
 */
export function drawnOnce(owner, name, describe) {
  const views = kept.get(owner) ?? {};
  kept.set(owner, views);
  views[name] ??= describe();
  return views[name];
}

/** @param {Element} root @param {() => Child} view */
export function mount(root, view) {
  draw = () => patchChildren(root, [view()]);
  draw();
}

export function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    draw();
  });
}

const SVG_TAGS = new Set(["svg", "path"]);
/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();
/** @type {WeakMap<object, Record<string, View>>} */
const kept = new WeakMap();
let draw = () => {};
let isDrawDue = false;

/** @param {Element} parent @param {Children} children */
function patchChildren(parent, children) {
  const wanted = flatten(children);
  const nodes = [...parent.childNodes];
  wanted.forEach((child, index) => {
    const node = nodes[index];
    const patched = child instanceof View ? patchElement(node, child) : patchText(node, child);
    if (!node) parent.append(patched);
    else if (patched !== node) node.replaceWith(patched);
  });
  for (const node of nodes.slice(wanted.length)) node.remove();
}

/** @param {Children} children @returns {Child[]} */
function flatten(children) {
  return children.flatMap((child) => (Array.isArray(child) ? flatten(child) : [child]));
}

/**
 * An absent child leaves an empty text, so that its siblings keep their places.
 * @param {Node | undefined} node @param {Child} child
 */
function patchText(node, child) {
  const text = typeof child === "boolean" ? "" : String(child ?? "");
  if (!(node instanceof Text)) return new Text(text);
  if (node.data !== text) node.data = text;
  return node;
}

/** @param {Node | undefined} node @param {View} view @returns {Node} */
function patchElement(node, view) {
  const old = node && drawn.get(node);
  if (node && old === view) return node;
  const fits = old?.tag === view.tag && old.props.key === view.props.key;
  const element = fits ? /** @type {HTMLElement} */ (node) : create(view);
  const oldProps = fits ? old.props : {};
  patchChildren(element, view.children);
  for (const name of Object.keys({ ...oldProps, ...view.props })) {
    if (view.props[name] !== oldProps[name]) setProp(element, name, view.props[name]);
  }
  drawn.set(element, view);
  return element;
}

/** @param {View} view */
function create({ tag, props }) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (props.mounted) queueMicrotask(() => props.mounted(element));
  return element;
}

/** @param {HTMLElement | SVGElement} element @param {string} name @param {any} value */
function setProp(element, name, value) {
  if (name === "key" || name === "mounted") return;
  if (name.startsWith("on")) {
    Reflect.set(element, name, (/** @type {Event} */ event) => {
      value?.(event);
      redraw();
    });
  } else if (name === "value" || name === "checked") {
    Reflect.set(element, name, value ?? "");
  } else if (name === "style") {
    // The content security policy forbids the attribute.
    element.style.cssText = "";
    Object.assign(element.style, value);
  } else if (value === undefined || value === null || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : value);
  }
}
