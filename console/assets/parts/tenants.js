// The tenants with the most waiting in a group.

import { getCount, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { SlowCount } from "../lib/slow-count.js";
import { t } from "../words/index.js";
import { card, count, failureView, labelView, meter, table } from "./widgets.js";

const MOST_SHOWN = 10;

export function tenantsCard() {
  /** @type {SlowCount<{ tenants: TenantCounts[] }>} */
  const counts = new SlowCount();

  /** @param {Group} group */
  async function load({ topic, name, ready, leased }) {
    if (ready + leased === 0) return counts.clear();
    const path = `${groupPath(topic, name)}/tenants`;
    if (counts.isOld) await counts.load(() => getCount(path, { limit: MOST_SHOWN }));
  }

  /** @param {Group} group */
  function view({ topic, tenant_concurrency }) {
    const words = t().tenants;
    if (counts.error) return failureView(counts.error, words.uncounted);
    const tenants = counts.value?.tenants ?? [];
    if (tenants.every(({ tenant }) => tenant === null)) return null;
    const most = Math.max(1, ...tenants.map(({ ready }) => ready));
    const nameCell = (/** @type {TenantCounts} */ { tenant }) =>
      tenant === null
        ? h("span.muted", words.none)
        : h("div.subject", h("a", { href: links.messages(topic, { tenant }) }, labelView(tenant)));
    const leasedCell = (/** @type {TenantCounts} */ { leased }) => [
      count(leased),
      tenant_concurrency && h("span.muted", ` / ${tenant_concurrency}`),
    ];
    return card(
      { title: words.title, note: words.note },
      table(tenants, [
        { label: t().content.tenant, kind: "text", cell: nameCell },
        {
          label: words.backlog,
          kind: "spark",
          cell: ({ ready }) => ready > 0 && meter(ready / most, "ready"),
        },
        { label: t().counts.ready, kind: "number", cell: ({ ready }) => count(ready) },
        { label: t().counts.leased, kind: "number", cell: leasedCell },
      ]),
    );
  }

  return { load, view };
}
