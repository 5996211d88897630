// Whatever changes state asks for a redraw, and all that ask within one frame share it.

let draw = () => {};
let asked = false;

/** @param {() => void} drawer */
export function drawWith(drawer) {
  draw = drawer;
  draw();
}

export function redraw() {
  if (asked) return;
  asked = true;
  requestAnimationFrame(() => {
    asked = false;
    draw();
  });
}
