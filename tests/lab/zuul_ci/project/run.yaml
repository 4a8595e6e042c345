- hosts: all
  gather_facts: false
  tasks:
  - name: Start the daemon that streams commands' output
    zuul_console:
  - name: Run the job's script
    shell: 'echo "{{ inventory_hostname }} of {{ nodepool.provider }} is $(hostname)"; {{ script }}'

- hosts: localhost
  gather_facts: false
  tasks:
  - name: Use the namespace
    command: kubectl --context {{ zuul.resources.scratch.context }} create configmap made-by-the-job
    when: zuul.resources.scratch is defined
  - name: Keep the node while the children run
    zuul_return: {data: {zuul: {pause: true}}}
    when: pauses
