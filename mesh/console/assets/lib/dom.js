// Pages describe their elements with `h`, and `patch` changes only what differs. So a refresh keeps focus,
// typed text, selection and scroll positions. A string only ever becomes a text node, never markup.

/**
 * @typedef {{[Type in keyof HTMLElementEventMap]?: (event: HTMLElementEventMap[Type]) => void}} Listeners
 * @typedef {{key?: string, style?: Record<string, string>, on?: Listeners, [attribute: string]: unknown}} Props
 * @typedef {{tag: string, props: Props, children: View[]}} Tag
 * @typedef {Tag | string | false | undefined | Views} View
 * @typedef {View[]} Views
 */

const SVG_TAGS = new Set(["svg", "path"]);
/** What would be invisible, or would turn the text around it. */
const UNPRINTABLE = /(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @type {WeakMap<Node, {key: string, props: Props}>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `p.muted`.
 * @param {Props} props Attributes, besides `on`, `style`, and a `key` that follows an item through a list.
 * @param {View[]} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: classes.length ? { ...props, class: classes.join(" ") } : props, children };
}

/**
 * @param {Element} parent
 * @param {View} view What its children are to be.
 */
export function patch(parent, view) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const wanted = flatten(view, "").map(({ key, item }) => {
    const node = old.get(key) ?? create(item);
    old.delete(key);
    if (typeof item === "string") setText(node, item);
    else if (node instanceof HTMLElement || node instanceof SVGElement) update(node, item);
    drawn.set(node, { key, props: typeof item === "string" ? {} : item.props });
    return node;
  });
  arrange(parent, wanted);
}

/**
 * Absent views keep their place in the keys, so one that appears does not disturb its siblings.
 * @param {View} view
 * @param {string} path
 * @returns {{key: string, item: Tag | string}[]}
 */
function flatten(view, path) {
  if (!view) return [];
  if (typeof view === "string") return [{ key: path, item: view }];
  if (!Array.isArray(view)) return [{ key: `${path} ${view.tag}`, item: view }];
  return view.flatMap((child, index) => {
    const key = typeof child === "object" && !Array.isArray(child) ? child.props.key : undefined;
    return flatten(child, key === undefined ? `${path}.${index}` : `${path}:${key}`);
  });
}

/** @param {Tag | string} item */
function create(item) {
  if (typeof item === "string") return document.createTextNode("");
  if (SVG_TAGS.has(item.tag)) return document.createElementNS("http://www.w3.org/2000/svg", item.tag);
  return document.createElement(item.tag);
}

/**
 * Selected text stands still, so that a request id can be copied while newer ones arrive.
 * @param {Node} node
 * @param {string} text
 */
function setText(node, text) {
  const shown = text.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
  if (node.nodeValue !== shown && !isSelected(node)) node.nodeValue = shown;
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection?.type === "Range" && (node.contains(selection.anchorNode) || node.contains(selection.focusNode));
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {Tag} tag
 */
function update(element, { props, children }) {
  const before = drawn.get(element)?.props ?? {};
  // First, since a <select> can only take a value that one of its options has.
  patch(element, children);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === before[name]) continue;
    if (name === "on") Object.keys(props.on ?? {}).forEach((type) => element.addEventListener(type, dispatch));
    else if (name === "style") Object.entries(props.style ?? {}).forEach((rule) => element.style.setProperty(...rule));
    else if (name === "value" || name === "checked") {
      if (Reflect.get(element, name) !== value || element instanceof HTMLOptionElement)
        Reflect.set(element, name, value);
    } else if (typeof value === "string" || typeof value === "number") element.setAttribute(name, String(value));
    else element.toggleAttribute(name, value === true);
  }
}

/**
 * @this {Element}
 * @param {Event} event
 */
function dispatch(event) {
  const listeners = /** @type {Record<string, (event: Event) => void> | undefined} */ (drawn.get(this)?.props.on);
  listeners?.[event.type]?.(event);
}

/**
 * Moving a node would take its focus and selection, so the others move around such a node.
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 */
function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    const stays = node === next || (node.isConnected && (node.contains(document.activeElement) || isSelected(node)));
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * What is in the field that an event came from.
 * @param {Event} event
 */
export function valueOf({ target }) {
  return target instanceof HTMLInputElement || target instanceof HTMLSelectElement ? target.value : "";
}
