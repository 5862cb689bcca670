import { app, channel } from "@anvil-cloud/runtime";

import { support } from "./support";

export default app({
  agents: { support },
  channels: {
    helpdesk: channel({
      provider: "slack",
      agent: "support",
      sessionKey: "sender-thread",
      events: ["app_mention", "message"],
    }),
  },
});
