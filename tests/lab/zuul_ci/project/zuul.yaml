# Each pipeline runs one case.
- pipeline: {name: pod, manager: independent, trigger: {}}
- pipeline: {name: mixed, manager: independent, trigger: {}, precedence: high}
- pipeline: {name: vm, manager: independent, trigger: {}}
- pipeline: {name: failing, manager: independent, trigger: {}}
- pipeline: {name: waiting, manager: independent, trigger: {}}
- pipeline: {name: paused, manager: independent, trigger: {}}
- pipeline: {name: beside, manager: independent, trigger: {}}

- job:
    name: base
    parent: null
    run: run.yaml
    attempts: 1
    nodeset: {nodes: [{name: main, label: warm}]}
    vars: {script: "true", pauses: false}
- job: {name: pod}
- job:
    name: mixed
    nodeset:
      nodes:
      - {name: first, label: cold}
      - {name: scratch, label: scratch}
      - {name: second, label: cold}
      - {name: alone, label: isolated}
- job: {name: vm, nodeset: {nodes: [{name: main, label: vm}]}, vars: {script: 'echo "init is $(cat /proc/1/comm)"'}}
- job: {name: failing, vars: {script: "echo clue >/tmp/evidence; false"}}
- job: {name: waiting, vars: {script: "until [ -e /tmp/go ]; do sleep 1; done"}}
- job: {name: parent, vars: {pauses: true}}
- job: {name: child, dependencies: [parent]}
- job: {name: theirs, nodeset: {nodes: [{name: main, label: theirs}]}}
- job: {name: nobodys, nodeset: {nodes: [{name: main, label: nobodys}]}}

- project:
    pod: {jobs: [pod]}
    mixed: {jobs: [mixed]}
    vm: {jobs: [vm]}
    failing: {jobs: [failing]}
    waiting: {jobs: [waiting]}
    paused: {jobs: [parent, child]}
    beside: {jobs: [pod, theirs, nobodys]}
