import { href, type Route } from "../route.ts";

/** Links that set one key of the route. */
export function Tabs(props: {
  label: string;
  route: Route;
  name: keyof Route;
  current: string;
  choices: [value: string, title: string][];
}) {
  return (
    <nav class="tabs" aria-label={props.label}>
      {props.choices.map(([value, title]) => (
        <a
          key={value}
          href={href({ ...props.route, [props.name]: value })}
          aria-current={value === props.current ? "true" : undefined}
        >
          {title}
        </a>
      ))}
    </nav>
  );
}
