apiVersion: v2
name: site
description: One of each thing that an application's chart commonly has
version: 1.0.0
