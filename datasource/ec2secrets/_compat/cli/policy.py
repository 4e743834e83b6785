from ec2secrets.publishing.policy import for_node as for_node
