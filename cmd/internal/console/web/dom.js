// Building and updating elements. Text only ever becomes a text node.

const present = (value) => value !== undefined && value !== null && value !== false && value !== "";
const nodesOf = (children) => children.flat(Infinity).filter(present);

/** h("a.button", {href}, "text") makes an element. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "class") element.classList.add(...nodesOf([value]));
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Makes parent hold the children while keeping the nodes it can, so that a
 * refresh takes away neither the focus nor a selection. Children that come and
 * go, such as rows, are matched by data-key.
 */
export function patch(parent, ...children) {
  const wanted = nodesOf(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    // What the user has unfolded stays so.
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  patch(old, ...node.childNodes);
  return old;
}
