//! Walking a server's address space, for `gatecast-edge browse`.

use std::collections::HashSet;

use opcua::client::Session;
use opcua::types::{
    BrowseDescription, BrowseDirection, BrowseResultMask, NodeClass, NodeId, ObjectId, ReferenceDescription,
    ReferenceTypeId,
};

use super::{Error, NodeName, Server, nodes, session};

const NODES_PER_READ: usize = 100;
const REFERENCES_PER_REQUEST: u32 = 500;

#[derive(Debug, Clone)]
pub(crate) struct BrowseLimits {
    /// The Objects folder if unset.
    pub from: Option<NodeName>,
    pub depth: usize,
    pub max_nodes: usize,
}

/// A variable that could be a point.
#[derive(Debug)]
pub(crate) struct Variable {
    /// Browse names, from the starting node down.
    pub path: Vec<String>,
    pub name: NodeName,
    pub value: String,
}

#[derive(Debug)]
pub(crate) struct Found {
    pub variables: Vec<Variable>,
    /// A limit was reached, so there may be more.
    pub cut_short: bool,
}

pub(crate) async fn browse(server: &Server, limits: &BrowseLimits) -> Result<Found, Error> {
    let mut connection = session::connect(server).await?;
    let session = connection.session.clone();
    let found = connection.drive(walk(&session, limits)).await;
    connection.close().await;
    found
}

async fn walk(session: &Session, limits: &BrowseLimits) -> Result<Found, Error> {
    let namespaces = nodes::namespaces(session).await?;
    let root = match &limits.from {
        Some(name) => {
            name.resolve(&namespaces).ok_or_else(|| Error::NoNamespace(name.namespace.to_string()))?
        }
        None => ObjectId::ObjectsFolder.into(),
    };
    // The standard namespace holds hundreds of diagnostics, and no plant.
    let is_wanted =
        |child: &ReferenceDescription| limits.from.is_some() || child.node_id.node_id.namespace != 0;
    let mut seen = HashSet::from([root.clone()]);
    let mut to_visit = vec![(root, Vec::new(), false)];
    let (mut candidates, mut cut_short) = (Vec::new(), false);
    while let Some((id, path, is_variable)) = to_visit.pop() {
        if is_variable {
            candidates.push((id.clone(), path.clone()));
        }
        for child in children(session, id).await?.into_iter().filter(is_wanted).rev() {
            if path.len() >= limits.depth || seen.len() > limits.max_nodes {
                cut_short = true;
            } else if child.node_id.server_index == 0 && seen.insert(child.node_id.node_id.clone()) {
                let path = [&path[..], &[child.browse_name.name.to_string()]].concat();
                to_visit.push((child.node_id.node_id, path, child.node_class == NodeClass::Variable));
            }
        }
    }

    let mut variables = Vec::new();
    for chunk in candidates.chunks(NODES_PER_READ) {
        let values = nodes::read(session, chunk.iter().map(|(id, _)| id.clone()), 0.0).await?;
        for ((id, path), value) in chunk.iter().zip(values) {
            let is_text = nodes::reading(&value) == Err(gatecast_wire::Quality::NotANumber);
            if let Some(uri) = namespaces.get(usize::from(id.namespace)).filter(|_| !is_text) {
                let name = NodeName { namespace: uri.as_str().into(), identifier: id.identifier.clone() };
                variables.push(Variable { path: path.clone(), name, value: nodes::describe(&value) });
            }
        }
    }
    Ok(Found { variables, cut_short })
}

async fn children(session: &Session, node_id: NodeId) -> Result<Vec<ReferenceDescription>, Error> {
    let request = BrowseDescription {
        node_id,
        browse_direction: BrowseDirection::Forward,
        reference_type_id: ReferenceTypeId::HierarchicalReferences.into(),
        include_subtypes: true,
        node_class_mask: NodeClass::Object as u32 | NodeClass::Variable as u32,
        result_mask: BrowseResultMask::All as u32,
    };
    let mut children = Vec::new();
    let mut page = session.browse(&[request], REFERENCES_PER_REQUEST, None).await?.pop();
    while let Some(result) = page.take() {
        let references = result.references.unwrap_or_default();
        if !result.continuation_point.is_null_or_empty() && !references.is_empty() {
            page = session.browse_next(false, &[result.continuation_point]).await?.pop();
        }
        children.extend(references);
    }
    Ok(children)
}
