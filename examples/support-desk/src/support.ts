import { defineAgent, defineAgentEvalSuite } from "@anvil-cloud/runtime";

// The stub plays this script, so the example runs with no key. For real answers use, say,
// { provider: "openai", model: "llama3.2", options: { baseUrl: "http://localhost:11434/v1" } }.
const model = {
  provider: "local",
  model: "stub",
  options: {
    script: [
      { say: "Let me look at that order.", tool: "findOrder", input: { order: "1001" } },
      { say: "It arrived broken, so I will ask for a refund.", tool: "refund", input: { order: "1001" } },
      { say: "The request has been decided." },
    ],
  },
};

const inputSchema = {
  type: "object",
  properties: { order: { type: "string", description: "The order's number" } },
  required: ["order"],
};

export const support = defineAgent({
  name: "support",
  description: "Answers questions about orders. A person approves each refund.",
  instructions: "./agents/support/instructions.md",
  model,
  capabilities: { database: ["orders.read", "orders.refund"] },
  approvals: { requiredFor: ["orders.refund"] },
  // It talks to customers, so it is not told what the project remembers.
  memory: { retention: "none" },
  tools: [
    {
      name: "findOrder",
      description: "Returns an order, and whether it has been refunded.",
      inputSchema,
      requiredCapabilities: ["database.orders.read"],
      command: ["python3", "./tools/orders.py", "find"],
    },
    {
      name: "refund",
      description: "Refunds an order in full.",
      inputSchema,
      action: "orders.refund",
      requiredCapabilities: ["database.orders.refund"],
      command: ["python3", "./tools/orders.py", "refund"],
    },
  ],
  evals: defineAgentEvalSuite({
    scenarios: [
      {
        name: "looks before it refunds, and asks",
        input: "My order 1001 arrived broken.",
        toolResults: { findOrder: { item: "Teapot", total: "24.00", refunded: false } },
        expect: {
          toolCalls: { count: 2, names: ["findOrder", "refund"] },
          approvalsRequired: ["orders.refund"],
        },
      },
    ],
  }),
});
