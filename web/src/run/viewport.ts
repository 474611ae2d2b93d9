// The part of a scrolling element that is in view, so that only that part has to be drawn.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

export function useViewport() {
  const element = useRef<HTMLDivElement>(null);
  const [view, setView] = useState({ left: 0, top: 0, width: 0, height: 0 });
  useLayoutEffect(() => {
    const scroller = element.current;
    if (!scroller) return undefined;
    const measure = () => {
      const {
        scrollLeft: left,
        scrollTop: top,
        clientWidth: width,
        clientHeight: height,
      } = scroller;
      // It has no size while a panel covers it on a phone.
      if (width > 0) setView({ left, top, width, height });
    };
    const sizes = new ResizeObserver(measure);
    sizes.observe(scroller);
    scroller.addEventListener("scroll", measure, { passive: true });
    measure();
    return () => {
      sizes.disconnect();
      scroller.removeEventListener("scroll", measure);
    };
  }, []);
  return [element, view] as const;
}
