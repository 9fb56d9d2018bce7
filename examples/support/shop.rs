//! The shop's orders, and the agent's tools for reading and refunding them.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use superstep::prebuilt::{ToolRuntime, tool};

/// The signed-in customer. It is the context of each call, so the model cannot impersonate another customer.
pub(crate) struct Customer {
    pub(crate) id: String,
}

#[derive(Serialize)]
struct Order {
    number: u32,
    #[serde(skip)]
    customer: &'static str,
    item: &'static str,
    euros: u32,
    status: &'static str,
}

static ORDERS: [Order; 3] = [
    Order { number: 1042, customer: "u1", item: "kettle", euros: 40, status: "delivered" },
    Order { number: 1043, customer: "u1", item: "teapot", euros: 25, status: "on its way" },
    Order { number: 2001, customer: "u2", item: "toaster", euros: 55, status: "delivered" },
];

impl Customer {
    fn orders(&self) -> impl Iterator<Item = &'static Order> {
        ORDERS.iter().filter(|order| order.customer == self.id)
    }

    fn find_order(&self, number: u32) -> Result<&'static Order> {
        self.orders().find(|order| order.number == number).with_context(|| format!("you have no order {number}"))
    }
}

/// Lists the numbers of the customer's orders.
#[tool]
pub(crate) async fn list_orders(rt: ToolRuntime<Customer>) -> Vec<u32> {
    rt.context().orders().map(|order| order.number).collect()
}

/// Returns the item, price and status of one of the customer's orders.
#[tool]
pub(crate) async fn look_up_order(order: u32, rt: ToolRuntime<Customer>) -> Result<Order> {
    let stored_order = rt.context().find_order(order)?;
    let refund: Option<String> = rt.store()?.get(["refunds", stored_order.customer], order.to_string()).await?;
    Ok(Order { status: if refund.is_some() { "refunded" } else { stored_order.status }, ..*stored_order })
}

/// Refunds one of the customer's orders in full.
#[tool]
pub(crate) async fn refund(order: u32, rt: ToolRuntime<Customer>) -> Result<String> {
    let Order { customer, euros, .. } = rt.context().find_order(order)?;
    // The key is the same on every attempt of this tool call. If the process crashes just after paying, the next
    // attempt finds its own key in the store and reports success instead of an earlier refund.
    let idempotency_key = rt.idempotency_key().to_string();
    let insert_if_absent = |existing_key: Option<String>| existing_key.unwrap_or_else(|| idempotency_key.clone());
    let payment_key = rt.store()?.update(["refunds", customer], order.to_string(), insert_if_absent).await?;
    ensure!(payment_key == idempotency_key, "order {order} was already refunded");

    rt.stream_writer().write(format!("sent {euros} EUR back for order {order}")).await;
    Ok(format!("Order {order} was refunded: {euros} EUR."))
}
