role: planner
cycle: 1
status: complete
next-action: review the plan
deliverables: [plan.md]
