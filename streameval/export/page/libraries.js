// The libraries in vendor/. A string given to `html` becomes text and never markup, so users' names are safe in it.

export const { uPlot } = globalThis;
export const { h, render } = globalThis.preact;
export const { useLayoutEffect, useRef, useState } = globalThis.preactHooks;
export const html = globalThis.htm.bind(h);
